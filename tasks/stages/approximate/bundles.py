"""Arrays on their way from a range to a part. A range writes one file, and a part reads spans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.scratch import Scratch

# A row for each bundle: its part, its range, and the bytes at which it starts and stops.
Spans = NDArray[np.int64]


@dataclass(frozen=True)
class Bundles:
    """A bundle is a few arrays of 4-byte items, after their number and lengths."""

    scratch: Scratch
    name: str

    def write(self, number: int, bundles: Iterable[tuple[int, Sequence[NDArray[Any]]]]) -> Spans:
        """Write a range's bundles, each given with its part."""
        spans, start = [], 0
        with (self.scratch.folder / f"{self.name}/{number}").replacing() as file:
            for part, arrays in bundles:
                header = np.array([len(arrays), *(array.size for array in arrays)], np.int32)
                size = sum(file.write(each.ravel().data) for each in (header, *arrays))
                spans.append((part, number, start, start + size))
                start += size
        return np.array(spans, np.int64).reshape(-1, 4)

    def read(self, spans: Spans) -> Iterator[list[NDArray[np.int32]]]:
        """Each bundle's arrays, flat and read-only. Floats need a `view`."""
        for _, number, start, stop in spans.tolist():
            words = self.scratch.get(f"{self.name}/{number}", np.int32, start // 4, stop // 4)
            count = int(words[0])
            yield np.split(words[count + 1 :], np.cumsum(words[1:count]))


def by_part(of_ranges: Sequence[Spans], parts: int) -> list[Spans]:
    """Each part's spans, in the order of its rows."""
    spans = np.concatenate([np.empty((0, 4), np.int64), *of_ranges])
    spans = spans[np.argsort(spans[:, 0], kind="stable")]
    return np.split(spans, np.searchsorted(spans[:, 0], np.arange(1, parts)))
