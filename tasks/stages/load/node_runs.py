"""Reading the node table on workers: each piece becomes a run of rows, sorted by id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.nodes.matrix import FeatureMatrix, needs_float64, sample_step
from graphmill.storage.readers.nodes.pieces import NodeFragment, StreamedPieces
from graphmill.storage.readers.nodes.table import NodeLayout, NodeRows, NodeTable, NodeValues
from graphmill.storage.readers.tables.source import TableSource
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.stages.load.id_runs import IdRun, sort_ids
from graphmill.tasks.stages.load.scratch import LoadScratch, RowSlice
from graphmill.tasks.stages.load.steps import Steps

MOST_PIECE_BYTES = 64 << 20
# Converting and sorting a piece takes several times its size.
_PIECES_A_ROOM = 10
# What hashing a listed id takes, at worst.
LISTED_ID_BYTES = 160


@dataclass(frozen=True)
class NodeRecords:
    """How the runs' rows are stored. Beside each run lies a matrix of the features that float32
    changes in it, which `rounded_off` lists by the run's name. Of those, `exact` are kept."""

    width: int
    rounded_off: Mapping[str, Sequence[int]]
    exact: Sequence[int] = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        features = ("features", np.float32, (self.width,))
        fields = [("row", np.int64), ("label", np.int32), ("split", np.int8), features]
        return np.dtype(fields, align=True)

    def copy(
        self, scratch: LoadScratch, slices: Sequence[RowSlice], name: str
    ) -> NDArray[np.int64]:
        """Store these rows end to end under `name`. Gives their numbers in the node table."""
        records = np.empty(sum(stop - start for _, start, stop in slices), self.dtype)
        exact, filled = np.empty((len(records), len(self.exact))), 0
        for run, start, stop in slices:
            rows = slice(filled, filled := filled + stop - start)
            records[rows] = scratch.get(f"{run}.rows", self.dtype, start, stop)
            exact[rows] = records["features"][rows][:, self.exact]
            own = self.rounded_off[run]
            if start < stop and (kept := [at for at in own if at in self.exact]):
                values = scratch.get(f"{run}.exact", np.float64, start * len(own), stop * len(own))
                for at in kept:
                    exact[rows, self.exact.index(at)] = values[own.index(at) :: len(own)]
        scratch.put(f"{name}.rows", records)
        if self.exact:
            scratch.put(f"{name}.exact", exact)
        return records["row"].copy()

    def values(self, scratch: LoadScratch, name: str) -> NodeValues:
        """The rows that were copied there."""
        records, exact = scratch.get(f"{name}.rows", self.dtype), {}
        if self.exact:
            matrix = scratch.get(f"{name}.exact", np.float64).reshape(len(records), len(self.exact))
            exact = dict(zip(self.exact, matrix.T, strict=True))
        features = FeatureMatrix(records["features"], exact)
        return NodeValues(records["label"], records["split"], features)


@dataclass(frozen=True)
class _Read:
    """What some rows came to. `least`, `most` and `sample` have a column for each feature."""

    runs: list[IdRun]
    rounded_off: dict[str, list[int]]
    least: NDArray[np.float64]
    most: NDArray[np.float64]
    sample: NDArray[np.float32]
    has_split: bool
    missing: int
    total: str | None

    @classmethod
    def joined(cls, parts: Sequence["_Read"]) -> "_Read":
        return cls(
            [run for part in parts for run in part.runs],
            {name: own for part in parts for name, own in part.rounded_off.items()},
            np.min([part.least for part in parts], axis=0),
            np.max([part.most for part in parts], axis=0),
            np.concatenate([part.sample for part in parts]),
            any(part.has_split for part in parts),
            sum(part.missing for part in parts),
            parts[-1].total,
        )


class SpreadNodes:
    """A node table whose rows lie in the scratch folder, as `runs`."""

    def __init__(
        self,
        tables: Sequence[TableSource],
        settings: LoadSettings,
        bipartite: bool,
        id_spaces: Sequence[str],
        steps: Steps,
    ) -> None:
        self._steps = steps
        self.pieces = StreamedPieces(
            tables,
            settings,
            min(MOST_PIECE_BYTES, steps.room // _PIECES_A_ROOM),
            lambda work, items: self._steps.in_order("Surveying nodes", work, items, len(items)),
        )
        if self.pieces.is_in_memory:
            self._steps = replace(steps, pool=Pool(1, steps.pool.threads))
        self._layout = NodeLayout.of(self.pieces, settings, bipartite, id_spaces)
        self.read(as_text=False)

    def read(self, as_text: bool) -> None:
        """Integer ids have another order as text, so they are read again if any others are text."""
        steps, layout, counts = self._steps, self._layout, self.pieces.fragment_rows()
        starts = accumulate(counts, initial=0)
        filled = [
            (fragment, start)
            for fragment, start, count in zip(self.pieces.fragments, starts, counts, strict=False)
            if count
        ]
        job = _Job(layout, steps.scratch, steps.room, sample_step(sum(counts)), as_text)
        read = _Read.joined(steps.each("Reading nodes", _read_fragment, filled, job))
        largest = np.maximum(read.most, -read.least).astype(np.float32)
        changed = {at for own in read.rounded_off.values() for at in own}
        wanted = np.flatnonzero(needs_float64(largest, read.sample)).tolist()
        exact = {at: (read.least[at], read.most[at]) for at in wanted if at in changed}
        self.runs = read.runs
        self.records = NodeRecords(layout.width, read.rounded_off, list(exact))
        self.table = NodeTable(layout, read.has_split, exact, read.missing, read.total)


@dataclass(frozen=True)
class _Job:
    layout: NodeLayout
    scratch: LoadScratch
    room: int
    sample_step: int
    as_text: bool


def _read_fragment(item: tuple[NodeFragment, int], job: _Job) -> _Read:
    (fragment, first), parts = item, []
    for cells in fragment.pieces(row_bytes=4 * job.layout.width):
        parts.append(_store_piece(job.layout.read(cells, is_whole=False), first, job))
        first += len(cells)
    return _Read.joined(parts)


def _store_piece(nodes: NodeRows, first: int, job: _Job) -> _Read:
    """`first` is the number of its first row in the whole table."""
    values, features = nodes.values, nodes.values.features
    dtype, runs = NodeRecords(job.layout.width, {}).dtype, []
    for side in np.unique(nodes.on_dst).astype(int).tolist():
        rows, name = np.flatnonzero(nodes.on_dst == side), f"nodes/{first}-{side}"
        ids, order = sort_ids(nodes.ids.take(to_arrow(rows)), job.as_text)
        rows, records = rows[order], np.zeros(len(rows), dtype)
        records["row"], records["features"] = first + rows, features.rounded[rows]
        records["label"], records["split"] = values.label[rows], values.split[rows]
        job.scratch.put(f"{name}.rows", records)
        if features.exact:
            exact = np.column_stack([column[rows] for column in features.exact.values()])
            job.scratch.put(f"{name}.exact", exact)
        extra = LISTED_ID_BYTES + 2 * dtype.itemsize + 8 * len(features.exact)
        runs.append(IdRun.store(job.scratch, name, side, ids, job.room, extra))
    least = features.rounded.min(axis=0).astype(np.float64)
    most = features.rounded.max(axis=0).astype(np.float64)
    for at, column in features.exact.items():
        least[at], most[at] = column.min(), column.max()
    return _Read(
        runs,
        {run.name: list(features.exact) for run in runs},
        least,
        most,
        features.rounded[-first % job.sample_step :: job.sample_step].copy(),
        bool((values.split >= 0).any()),
        nodes.missing,
        nodes.total,
    )
