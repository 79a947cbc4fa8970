"""A stored ranking, as a case reads it: a few rows at a time."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.outputs import Output
from graphmill.storage.readers.buffers import to_arrow, to_numpy, whole
from graphmill.storage.store import DamagedOutput, Store
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.links import Vertices
from graphmill.tasks.data.parties import Party, parties


@dataclass(frozen=True)
class RingTables:
    """One ring's rows of `ring_summary`, `rings`, `ring_counterparties` and `ring_edges`."""

    number: int
    summary: pa.Table
    members: pa.Table
    counterparties: pa.Table
    edges: pa.Table


@dataclass(frozen=True)
class StoredRanking:
    """The output of rank, or of predict or train if it has the table `ranking`."""

    output: Output
    graph: StoredGraph
    # The table that the model read, if it is a model of rank's and the store still has that.
    features: Output | None
    threads: int

    @classmethod
    def of(cls, store: Store, output: Output, graph: Output, threads: int) -> Self:
        key, features = output.manifest["inputs"].get("features"), None
        with suppress(DamagedOutput):
            features = store.peek("features", key) if key else None
        return cls(output, StoredGraph.of(graph), features, threads)

    @cached_property
    def listed(self) -> int:
        return len(self.output.table("ranking"))

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        """Each vertex's. Those past `listed` are of a side that the model knows nothing of."""
        return to_numpy(whole(self.output.read("predictions", ["rank"])["rank"]))

    def rows(self, vertices: Vertices) -> pa.Table:
        """`id`, perhaps `side`, and `score` and `rank`, which are null off the list."""
        table, ranks = self.graph.ids_at(vertices), self.ranks[vertices]
        scores = self.output.table("predictions").take(vertices, ["score"])["score"]
        for name, values in {"score": to_numpy(whole(scores)), "rank": ranks}.items():
            table = table.append_column(name, to_arrow(values, nulls=ranks > self.listed))
        return table

    def known(self, vertices: Vertices) -> list[bool]:
        predictions = self.output.table("predictions")
        if "known" not in predictions.schema.names:
            return [False] * len(vertices)
        return list(predictions.take(vertices, ["known"])["known"].to_pylist())

    def at_ranks(self, ranks: Vertices) -> Vertices:
        """The vertices that have these ranks, the first first."""
        found = np.flatnonzero(np.isin(self.ranks, ranks))
        return found[np.argsort(self.ranks[found])]

    def ring_of(self, party: Party) -> RingTables | None:
        if (number := self._ring_numbers.get(party)) is None:
            return None
        tables = self._ring_tables.values()
        return RingTables(number, *(rows_with(table, "ring", number) for table in tables))

    def rings_around(self, party: Party) -> list[int]:
        """The rings that share this counterparty."""
        if not self._ring_tables:
            return []
        shared = self._ring_tables["ring_counterparties"]
        pairs = zip(parties(shared), shared["ring"].to_pylist(), strict=True)
        return [ring for other, ring in pairs if other == party]

    @cached_property
    def _ring_tables(self) -> dict[str, pa.Table]:
        names = ("ring_summary", "rings", "ring_counterparties", "ring_edges")
        return {name: self.output.read(name) for name in names if name in self.output.tables}

    @cached_property
    def _ring_numbers(self) -> dict[Party, int]:
        if not self._ring_tables:
            return {}
        members = self._ring_tables["rings"]
        return dict(zip(parties(members), members["ring"].to_pylist(), strict=True))


def rows_with(table: pa.Table, column: str, number: int) -> pa.Table:
    """Of a table that is sorted by this column."""
    start, stop = np.searchsorted(to_numpy(whole(table[column])), [number, number + 1])
    return table[int(start) : int(stop)]
