"""Arrays on their way from a range to a part. A range writes one file, and a part reads spans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.blocks import runs
from graphmill.storage.scratch import Scratch

# A row for each bundle: its part, its range, the length of its first array, and the bytes at which
# it starts and stops.
Spans = NDArray[np.int64]
PART, RANGE, LENGTH, START, STOP = range(5)


@dataclass(frozen=True)
class Bundles:
    """A bundle is a few arrays of 4-byte items, after their number and sizes."""

    scratch: Scratch
    name: str

    def write(self, number: int, bundles: Iterable[tuple[int, Sequence[NDArray[Any]]]]) -> Spans:
        """Write a range's bundles, each given with its part."""
        spans, start = [], 0
        with (self.scratch.folder / f"{self.name}/{number}").replacing() as file:
            for part, arrays in bundles:
                header = np.array([len(arrays), *(array.size for array in arrays)], np.int32)
                size = file.write(b"".join(each.ravel().data for each in (header, *arrays)))
                spans.append((part, number, len(arrays[0]), start, start + size))
                start += size
        return np.array(spans, np.int64).reshape(-1, 5)

    def read(self, spans: Spans) -> list[NDArray[np.int32]]:
        """The bundles' arrays, flat and joined end to end. Floats need a `view`."""
        bundles = []
        for _, number, _, start, stop in spans.tolist():
            words = self.scratch.get(f"{self.name}/{number}", np.int32, start // 4, stop // 4)
            count = int(words[0])
            bounds = accumulate(words[1 : count + 1].tolist(), initial=count + 1)
            bundles.append([words[first:last] for first, last in pairwise(bounds)])
        return [np.concatenate(arrays) for arrays in zip(*bundles, strict=True)]


def batches(spans: Spans, size: int) -> list[slice]:
    """Runs of about `size` bytes. With many parts a bundle is too small to be worked on alone."""
    ends = np.cumsum(spans[:, STOP] - spans[:, START])
    return [slice(run.start, run.stop) for run in runs(ends, size)]


def by_part(of_ranges: Sequence[Spans], parts: int) -> list[Spans]:
    """Each part's spans, in the order of its rows."""
    spans = np.concatenate(of_ranges)
    spans = spans[np.argsort(spans[:, PART], kind="stable")]
    return np.split(spans, np.searchsorted(spans[:, PART], np.arange(1, parts)))
