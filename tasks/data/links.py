"""The edges or events of a few vertices, picked out of the stored graph a row group at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.parquet import RowGroup, open_parquet
from graphmill.storage.readers.buffers import to_arrow, to_numpy, whole
from graphmill.tasks.data.graph import StoredGraph

Vertices = NDArray[np.integer[Any]]
Keep = Callable[[Vertices, Vertices], NDArray[np.bool_]]

# Each holds a row group of some 25 MB.
_MAX_THREADS = 4
_TYPES = {"src": np.int32, "dst": np.int32, "weight": np.float64, "time": np.int64}


@dataclass(frozen=True)
class Links:
    """Rows of `edges` or of `events`, in their stored order. `time` is in microseconds."""

    src: Vertices
    dst: Vertices
    weight: NDArray[np.float64] | None = None
    time: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.src)

    def __getitem__(self, rows: NDArray[Any]) -> "Links":
        weight, time = (None if each is None else each[rows] for each in (self.weight, self.time))
        return Links(self.src[rows], self.dst[rows], weight, time)


@dataclass(frozen=True)
class Totals:
    """For each key: its rows, their weight, and their first and last time."""

    keys: NDArray[np.int64]
    rows: NDArray[np.int64]
    weight: NDArray[np.float64] | None
    first: NDArray[np.int64] | None
    last: NDArray[np.int64] | None

    @classmethod
    def of(cls, links: Links, keys: NDArray[Any]) -> "Totals":
        order = np.argsort(keys, kind="stable")
        keys = keys[order].astype(np.int64, copy=False)
        starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
        weight = first = last = None
        if links.weight is not None:
            weight = np.add.reduceat(links.weight[order], starts)
        if links.time is not None:
            times = links.time[order]
            first, last = np.minimum.reduceat(times, starts), np.maximum.reduceat(times, starts)
        return cls(keys[starts], np.diff(starts, append=len(keys)), weight, first, last)

    def columns(self, keys: NDArray[Any]) -> dict[str, pa.Array]:
        """`amount`, `payments`, `first` and `last` of these keys, or null where there is none."""
        at = np.searchsorted(self.keys, keys)
        # No key is negative, so one past the end is not found.
        places = to_arrow(at, nulls=np.append(self.keys, -1)[at] != keys)
        time = pa.timestamp("us", "UTC")
        # Without times, the rows are edges, and repeated payments have been merged.
        given = {
            "amount": (self.weight, pa.float64()),
            "payments": (None if self.first is None else self.rows, pa.int64()),
            "first": (self.first, time),
            "last": (self.last, time),
        }
        return {
            name: pa.nulls(len(keys), kind)
            if values is None
            else to_arrow(values).view(kind).take(places)
            for name, (values, kind) in given.items()
        }


def links_of(
    graph: StoredGraph,
    table: Literal["edges", "events"],
    vertices: Vertices,
    threads: int,
    *,
    entering: Vertices | None = None,
    keep: Keep | None = None,
    values: bool = True,
) -> Links:
    """The rows with an end among `vertices`. With `entering`, those are the `dst`s to look for.

    `keep` narrows them down before their weights and times, the `values`, are read.
    """
    stored = graph.table(table)
    names = [name for name in _TYPES if name in stored.schema.names][: None if values else 2]
    sought = {"src": vertices, "dst": vertices if entering is None else entering}
    if graph.bipartite:
        first_dst = graph.side("dst").start
        sought["src"] = sought["src"][sought["src"] < first_dst]
        sought["dst"] = sought["dst"][sought["dst"] >= first_dst]
    marks = {end: marked(graph.vertices, some) for end, some in sought.items()}

    def pick(group: RowGroup) -> list[NDArray[Any]] | None:
        # Edges are sorted by `src`, and record its bounds.
        low, high = group.bounds or (0, graph.vertices)
        ends = ["src"] if marks["src"][low : high + 1].any() else []
        ends += ["dst"] if len(sought["dst"]) else []
        if not ends:
            return None
        with open_parquet(group.file) as parquet:

            def read(name: str) -> NDArray[Any]:
                column = parquet.read_row_group(group.number, [name], use_threads=False)[name]
                return to_numpy(whole(column).view(pa.from_numpy_dtype(_TYPES[name])))

            found = {end: read(end) for end in ends}
            rows = np.flatnonzero(np.logical_or.reduce([marks[e].take(found[e]) for e in ends]))
            if not len(rows):
                return None
            src, dst = (found[end] if end in found else read(end) for end in sought)
            rows = rows[keep(src[rows], dst[rows])] if keep else rows
            return [src[rows], dst[rows], *(read(name)[rows] for name in names[2:])]

    with ThreadPoolExecutor(min(threads, _MAX_THREADS)) as pool:
        pieces = [piece for piece in pool.map(pick, stored.groups) if piece]
    empty = [np.empty(0, _TYPES[name]) for name in names]
    columns = map(np.concatenate, zip(empty, *pieces, strict=True))
    return Links(**dict(zip(names, columns, strict=True)))


def marked(count: int, vertices: Vertices) -> NDArray[np.bool_]:
    flags = np.zeros(count, np.bool_)
    flags[vertices] = True
    return flags
