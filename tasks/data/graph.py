"""The graph that load stored, as stages see it.

Vertices are numbered 0 to n - 1 in the order of their ids, with a bipartite graph's `src` side
first. Edges are distinct and sorted, and have no loops; an undirected edge is stored once.
A graph that was loaded with times also has events: its input rows, with repeats and direction.

Planning reads this module, so the array libraries are imported only by the methods that need them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from graphmill.storage.outputs import Output, open_parquet

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from graphmill.engines.graph import Graph


@dataclass(frozen=True)
class Events:
    """A row for each input row that is no loop. `time` is in microseconds since 1970, in UTC."""

    src: NDArray[np.int32]
    dst: NDArray[np.int32]
    time: NDArray[np.int64]
    weight: NDArray[np.float64] | None = None


class StoredGraph(Output):
    """Load's output. It holds no arrays, so it is cheap to send to a worker."""

    @classmethod
    def of(cls, loaded: Output) -> StoredGraph:
        return cls(loaded.folder, loaded.manifest)

    @property
    def vertices(self) -> int:
        return int(self.metrics["vertices"])

    @property
    def edges(self) -> int:
        return int(self.metrics["edges"])

    @property
    def directed(self) -> bool:
        return bool(self.metrics["directed"])

    @property
    def weighted(self) -> bool:
        return bool(self.metrics["weighted"])

    @property
    def bipartite(self) -> bool:
        return bool(self.metrics["bipartite"])

    @property
    def labelled(self) -> int:
        """How many vertices have a label."""
        return int(self.metrics["labelled"])

    @property
    def features(self) -> list[str]:
        """A name for each of the node table's features."""
        width, columns = self.metrics["features"], self.metrics["feature_columns"]
        if len(columns) == width:
            return list(columns)
        stem = columns[0] if len(columns) == 1 else "features"
        return [f"{stem}[{i}]" for i in range(width)]

    @property
    def columns(self) -> dict[str, str]:
        """The input's name for each of `src`, `dst`, `weight` and `time` that it had."""
        return dict(self.metrics["columns"])

    @property
    def window(self) -> dict[str, datetime]:
        """Of a graph with times: `oldest` and `newest`, and any of `since` and `until`."""
        ends = self.metrics.get("window", {})
        return {end: datetime.fromisoformat(time) for end, time in ends.items() if time}

    @property
    def days(self) -> float | None:
        """From the oldest edge to the newest, if they have times."""
        window = self.window
        return (window["newest"] - window["oldest"]) / timedelta(days=1) if window else None

    @property
    def has_events(self) -> bool:
        """Whether it was loaded with --time, by a release that keeps events."""
        return "events" in self.tables

    def csr(self, *, weights: bool = False, undirected: bool = False) -> Graph:
        """The whole graph in memory. Weights come only if asked for and present."""
        import numpy as np

        from graphmill.engines.graph import Graph

        columns = {end: np.empty(self.edges, np.int32) for end in ("src", "dst")}
        if weights and self.weighted:
            columns["weight"] = np.empty(self.edges, np.float64)
        self._fill("edges", columns)
        ends, directed = (columns["src"], columns["dst"]), self.directed and not undirected
        return Graph.from_edges(self.vertices, *ends, columns.get("weight"), directed=directed)

    def events(self, *, weights: bool = False) -> Events:
        """All events in time order, with ties in the input's order.

        Weights come only if asked for and present. A stage that calls this reads "events".
        """
        import numpy as np

        rows = self.edges + int(self.metrics["duplicates"])
        dtypes = {"src": "int32", "dst": "int32", "time": "int64"}
        with open_parquet(self.parts("events")[0]) as first:
            if weights and "weight" in first.schema_arrow.names:
                dtypes["weight"] = "float64"
        columns = {name: np.empty(rows, dtype) for name, dtype in dtypes.items()}
        self._fill("events", columns)
        time = columns["time"]
        if (time[1:] < time[:-1]).any():
            order = np.argsort(time, kind="stable")
            columns = {name: column[order] for name, column in columns.items()}
        return Events(**columns)

    def _fill(self, table: str, columns: Mapping[str, NDArray[Any]]) -> None:
        """Read a batch at a time, so that the table is never in memory twice."""
        import numpy as np
        import pyarrow as pa

        filled = 0
        for part in self.parts(table):
            with open_parquet(part) as parquet:
                for batch in parquet.iter_batches(1 << 20, columns=list(columns)):
                    for name, array in columns.items():
                        values = batch[name].view(pa.from_numpy_dtype(array.dtype))
                        array[filled : filled + len(batch)] = np.from_dlpack(values)
                    filled += len(batch)

    def edge_batches(
        self, columns: Sequence[str] = ("src", "dst"), *, backwards: bool = False
    ) -> Iterator[Any]:
        """A tuple of arrays for each row group. `backwards` reverses the groups, not their rows."""
        step = -1 if backwards else 1
        for file in self.parts("edges")[::step]:
            with open_parquet(file) as parquet:
                for group in range(parquet.num_row_groups)[::step]:
                    batch = parquet.read_row_group(group, list(columns))
                    yield tuple(batch[name].to_numpy() for name in columns)

    def degrees(self) -> NDArray[np.int64]:
        """Each vertex's edges, in either direction."""
        total: NDArray[np.int64] = self.degrees_by_end().sum(axis=0)
        return total

    def degrees_by_end(self) -> NDArray[np.int64]:
        """Two rows: how often each vertex is an edge's `src`, and how often its `dst`."""
        return _count_ends(self)

    def ids(self) -> pa.Table:
        """The columns that name a vertex to the user, `id` and perhaps `side`, in index order."""
        return _read_ids(self)

    def with_ids(self, columns: Mapping[str, Any]) -> pa.Table:
        """A result table from arrays that hold a value for each vertex, in index order."""
        import pyarrow as pa

        table = self.ids()
        for name, values in columns.items():
            is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
            table = table.append_column(name, values if is_arrow else pa.array(values))
        return table

    def on_sides(self, sides: Sequence[str] | None) -> NDArray[np.bool_]:
        """Which vertices of a bipartite graph are on those sides. With None, all are."""
        import numpy as np
        import pyarrow as pa
        import pyarrow.compute as pc

        if sides is None or not self.bipartite:
            return np.ones(self.vertices, np.bool_)
        return np.asarray(pc.is_in(self.ids()["side"], pa.array(sides, pa.string())))

    def vertex_name(self, index: int) -> str:
        """How to speak of a vertex in a message or a finding."""
        row = self.ids().slice(index, 1).to_pylist()[0]
        return f"{row['id']} ({row['side']})" if "side" in row else str(row["id"])


# A worker gets a new `StoredGraph` with each piece of work, so these caches are the process's.
@lru_cache(maxsize=1)
def _read_ids(graph: StoredGraph) -> pa.Table:
    return graph.read("vertices").drop_columns("index").combine_chunks()


@lru_cache(maxsize=1)
def _count_ends(graph: StoredGraph) -> NDArray[np.int64]:
    import numpy as np

    counts = np.zeros((2, graph.vertices), np.int64)
    for ends in graph.edge_batches():
        for row, end in zip(counts, ends, strict=True):
            np.add.at(row, end, 1)
    return counts
