"""Sorted runs of ids in the scratch folder, and the ranges of ids that they are cut into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.storage.merging import positions
from graphmill.storage.readers.buffers import to_arrow, to_numpy
from graphmill.storage.renumbering import HostRenumberer
from graphmill.tasks.stages.load.scratch import LoadScratch, RowSlice

MOST_RANGE_BYTES = 256 << 20
_MOST_STEP = 1 << 10
_SAMPLES_A_RANGE = 256


def range_bytes(room: int) -> int:
    """What numbering a range of ids should take. Samples judge it, so some ranges take more."""
    return min(MOST_RANGE_BYTES, max(1, room // 2))


@dataclass(frozen=True)
class IdRun:
    """Sorted ids under `name`, of which `sample` has every `step`th. Numbering one of them takes
    about `cost` bytes."""

    name: str
    side: int
    length: int
    sample: pa.Array
    step: int
    cost: int

    @classmethod
    def store(
        cls, scratch: LoadScratch, name: str, side: int, ids: pa.Array, room: int, extra: int = 0
    ) -> "IdRun":
        """`extra` is the bytes that go with each id."""
        scratch.put_ids(name, ids)
        cost = 3 * ids.nbytes // max(1, len(ids)) + 16 + extra
        step = min(_MOST_STEP, max(1, range_bytes(room) // (_SAMPLES_A_RANGE * cost)))
        return cls(
            name, side, len(ids), ids.take(to_arrow(np.arange(0, len(ids), step))), step, cost
        )

    @property
    def is_text(self) -> bool:
        return bool(self.sample.type == pa.string())


def sort_ids(ids: pa.Array, as_text: bool) -> tuple[pa.Array, NDArray[np.intp]]:
    """The ids in order, repeats included, and where each came from."""
    ids = ids.cast(pa.string()) if as_text else ids
    _, (ranks,) = HostRenumberer().number([ids])
    order = np.argsort(ranks, kind="stable")
    return ids.take(to_arrow(order)), order


@dataclass(frozen=True)
class IdRange:
    """A side's ids from `low` up to `high`, where None is no bound. `slices` has, for each run of
    the side, the rows that may hold them, as far as its sample tells."""

    number: int
    side: int
    low: pa.Array | None
    high: pa.Array | None
    slices: list[RowSlice]

    def read(self, scratch: LoadScratch, kind: pa.DataType) -> Iterator[tuple[RowSlice, pa.Array]]:
        """Each run's ids that are in the range, and exactly which rows those are."""
        for name, start, stop in self.slices:
            ids = scratch.get_ids(name, kind, start, stop)
            first = 0 if self.low is None else positions(ids, self.low)[0]
            last = len(ids) if self.high is None else positions(ids, self.high)[0]
            yield (name, start + first, start + last), ids[first:last]


class SideRanges:
    """One side's ids, cut where the runs' samples add up to a range's bytes."""

    def __init__(self, side: int, runs: Sequence[IdRun], kind: pa.DataType, room: int) -> None:
        self._side, self._runs = side, runs
        samples = [run.sample.cast(kind) for run in runs]
        sample = pa.concat_arrays([pa.nulls(0, kind), *samples])
        order = to_numpy(pc.sort_indices(sample))
        weights = np.repeat([run.step * run.cost for run in runs], list(map(len, samples)))
        filled = np.cumsum(weights[order]) // range_bytes(room)
        self._splitters = sample.take(to_arrow(order[np.flatnonzero(np.diff(filled)) + 1])).unique()
        cuts = [[0, *positions(own, self._splitters), len(own)] for own in samples]
        self._cuts = np.array(cuts, np.int64).reshape(len(runs), len(self) + 1)

    def __len__(self) -> int:
        return len(self._splitters) + 1

    def numbered_from(self, first: int) -> Iterator[IdRange]:
        for at in range(len(self)):
            slices = [
                (run.name, max(0, low - 1) * run.step, min(run.length, high * run.step))
                for run, (low, high) in zip(
                    self._runs, self._cuts[:, at : at + 2].tolist(), strict=True
                )
            ]
            yield IdRange(first + at, self._side, self._bound(at - 1), self._bound(at), slices)

    def _bound(self, at: int) -> pa.Array | None:
        if not 0 <= at < len(self._splitters):
            return None
        return self._splitters.take(to_arrow(np.array([at])))
