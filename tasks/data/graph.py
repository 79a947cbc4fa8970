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
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.prepared import HANDOVER, kept_arrays

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import ArrayLike, NDArray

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

    def csr(self, *, weights: bool = False, undirected: bool = False, threads: int = 1) -> Graph:
        """The whole graph in memory. Weights come only if asked for and present."""
        from graphmill.engines.graph import Graph

        directed, weights = self.directed and not undirected, weights and self.weighted

        def build() -> list[NDArray[Any]]:
            columns = self._edge_columns(weights)
            built = Graph.from_edges(self.vertices, *columns, directed=directed, threads=threads)
            return [
                built.offsets,
                built.targets,
                *([] if built.weights is None else [built.weights]),
            ]

        name = f"csr-{'directed' if directed else 'undirected'}{'-weighted' if weights else ''}"
        offsets, targets, *rest = kept_arrays(self, name, build)
        return Graph(offsets, targets, rest[0] if rest else None, directed)

    def _edge_columns(self, weights: bool) -> list[NDArray[Any]]:
        import numpy as np

        dtypes = {"src": "int32", "dst": "int32"} | ({"weight": "float64"} if weights else {})
        handover = HANDOVER.get()
        if not (handover and (columns := handover.edges.pop(self.folder, None))):
            columns = {name: np.empty(self.edges, dtype) for name, dtype in dtypes.items()}
            self._fill("edges", columns)
        return [columns[name] for name in dtypes]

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
        self,
        columns: Sequence[str] = ("src", "dst"),
        *,
        backwards: bool = False,
        sources: range | None = None,
    ) -> Iterator[Any]:
        """A tuple of arrays for each row group. `backwards` reverses the groups, not their rows.

        With `sources`, only the edges whose `src` is among those vertices are read.
        """
        import numpy as np

        from graphmill.storage.readers.buffers import to_numpy

        wanted = list(columns if sources is None else dict.fromkeys(["src", *columns]))
        for group in self.table("edges").groups[:: -1 if backwards else 1]:
            first, last = group.bounds or (0, self.vertices)
            if sources is not None and (last < sources.start or first >= sources.stop):
                continue
            with open_parquet(group.file) as parquet:
                batch = parquet.read_row_group(group.number, wanted)
            arrays = {name: to_numpy(batch[name].combine_chunks()) for name in wanted}
            cut = slice(None)
            if sources is not None:
                ends = np.array([sources.start, sources.stop], np.int32)
                cut = slice(*np.searchsorted(arrays["src"], ends))
            yield tuple(arrays[name][cut] for name in columns)

    def degrees(self, vertices: range | None = None) -> NDArray[np.int64]:
        """Each vertex's edges, in either direction. Even a range takes a pass over the edges."""
        total: NDArray[np.int64] = self.degrees_by_end(vertices).sum(axis=0)
        return total

    def degrees_by_end(self, vertices: range | None = None) -> NDArray[np.int64]:
        """Two rows: how often each vertex is an edge's `src`, and how often its `dst`."""
        return _count_ends(self) if vertices is None else _count_ends_in(self, vertices)

    def ids(self, vertices: range | None = None) -> pa.Table:
        """The columns that name a vertex to the user, `id` and perhaps `side`, in index order."""
        if vertices is None:
            return _read_ids(self)
        return self.table("vertices").read(vertices, self.id_columns).combine_chunks()

    def ids_at(self, indices: ArrayLike) -> pa.Table:
        """`ids().take(indices)`, without holding the other ids."""
        return self.table("vertices").take(indices, self.id_columns).combine_chunks()

    def indices_of(self, vertex_id: str | int) -> list[int]:
        """The vertices whose id is written so: none, one, or one on each side."""
        import pyarrow as pa
        import pyarrow.compute as pc

        from graphmill.storage.readers.buffers import string_array
        from graphmill.storage.readers.values import plain_integers

        table, found, cells = self.table("vertices"), list[int](), string_array([str(vertex_id)])
        if (
            table.schema.field("id").type != pa.string()
            and (cells := plain_integers(cells)) is None
        ):
            return []
        wanted = cells[0].as_py()
        for group in table.groups:
            if group.bounds is None or group.bounds[0] <= wanted <= group.bounds[1]:
                for batch in table.batches(group.rows, ["id", "index"]):
                    found += batch["index"].filter(pc.equal(batch["id"], cells[0])).to_pylist()
        return found

    def with_ids(self, columns: Mapping[str, Any], vertices: range | None = None) -> pa.Table:
        """A result table from arrays with a value for each vertex, or each of a range, in order."""
        from graphmill.storage.readers.buffers import as_column

        table = self.ids(vertices)
        for name, values in columns.items():
            table = table.append_column(name, as_column(values))
        return table

    def node_features(self, vertices: range) -> NDArray[np.float32]:
        """The node table's features, a row for each of these vertices."""
        import numpy as np

        from graphmill.storage.readers.buffers import to_numpy

        rows, filled = np.empty((len(vertices), self.metrics["features"]), np.float32), 0
        for batch in self.table("features").batches(vertices, ["features"]):
            values = to_numpy(batch["features"].flatten())
            rows[filled : filled + len(batch)] = values.reshape(len(batch), -1)
            filled += len(batch)
        return rows

    def side(self, name: str) -> range:
        """The vertices of a bipartite graph's side, `src` or `dst`."""
        first_dst = _count_src_side(self)
        return range(first_dst) if name == "src" else range(first_dst, self.vertices)

    def on_sides(
        self, sides: Sequence[str] | None, vertices: range | None = None
    ) -> NDArray[np.bool_]:
        """Which vertices of a bipartite graph are on those sides. With None, all are."""
        import numpy as np

        vertices = range(self.vertices) if vertices is None else vertices
        chosen = np.ones(len(vertices), np.bool_)
        if sides is not None and self.bipartite:
            first_dst = max(0, self.side("dst").start - vertices.start)
            chosen[:first_dst], chosen[first_dst:] = "src" in sides, "dst" in sides
        return chosen

    def vertex_name(self, index: int) -> str:
        """How to speak of a vertex in a message or a finding."""
        return self.vertex_names([index])[0]

    def vertex_names(self, indices: ArrayLike) -> list[str]:
        """`vertex_name` for several, in one reading."""
        rows = self.ids_at(indices).to_pylist()
        return [f"{row['id']} ({row['side']})" if "side" in row else str(row["id"]) for row in rows]

    @property
    def id_columns(self) -> list[str]:
        return ["id", "side"] if self.bipartite else ["id"]


# A worker gets a new `StoredGraph` with each piece of work, so these caches are the process's.
@held
def _read_ids(graph: StoredGraph) -> pa.Table:
    return graph.read("vertices").drop_columns("index").combine_chunks()


@held
def _count_ends(graph: StoredGraph) -> NDArray[np.int64]:
    import numpy as np

    counts = np.zeros((2, graph.vertices), np.int64)
    for ends in graph.edge_batches():
        for row, end in zip(counts, ends, strict=True):
            np.add.at(row, end, 1)
    return counts


def _count_ends_in(graph: StoredGraph, vertices: range) -> NDArray[np.int64]:
    import numpy as np

    counts = np.zeros((2, len(vertices)), np.int64)
    for (src,) in graph.edge_batches(["src"], sources=vertices):
        np.add.at(counts[0], src - vertices.start, 1)
    # An undirected edge is stored with its smaller end first.
    sources = range(graph.vertices if graph.directed else vertices.stop)
    for (dst,) in graph.edge_batches(["dst"], sources=sources):
        np.add.at(
            counts[1], dst[(dst >= vertices.start) & (dst < vertices.stop)] - vertices.start, 1
        )
    return counts


@lru_cache(maxsize=1)
def _count_src_side(graph: StoredGraph) -> int:
    import pyarrow.compute as pc

    batches = graph.table("vertices").batches(columns=["side"])
    return sum(pc.starts_with(batch["side"], "src").true_count for batch in batches)
