"""Everything that a run knows of one account."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.storage.readers.buffers import string_array
from graphmill.tasks.data.cases.cycles import cycles_of, why_no_cycles
from graphmill.tasks.data.cases.neighbours import neighbours_of
from graphmill.tasks.data.cases.ranking import RingTables, StoredRanking, rows_with
from graphmill.tasks.data.cases.reasons import reasons_of
from graphmill.tasks.data.links import Vertices
from graphmill.tasks.data.parties import Party, parties


@dataclass(frozen=True)
class Case:
    ranking: StoredRanking
    party: Party
    # Both are None for a vertex of a side that is not ranked.
    rank: int | None
    score: float | None
    known: bool
    reasons: pa.Table | None
    neighbours: pa.Table
    ring: RingTables | None
    # None if the graph can have none. They were looked for up to `longest_cycle` steps.
    cycles: pa.Table | None
    longest_cycle: int

    def at_hop(self, hop: int) -> pa.Table:
        return rows_with(self.neighbours, "hop", hop)

    @cached_property
    def direct(self) -> dict[str, pa.Table]:
        """The vertex's own neighbours by direction: `in`, `out` and `both`."""
        own, names = self.at_hop(1), string_array(["in", "out", "both"])
        masks = {name.as_py(): pc.equal(own["direction"], name) for name in names}
        # A hub's rows are often all of one direction, and need no copy then.
        return {name: own if pc.all(m).as_py() else own.filter(m) for name, m in masks.items()}

    @property
    def cycle_count(self) -> int:
        return self.cycles["cycle"][-1].as_py() if self.cycles else 0


def read_cases(
    ranking: StoredRanking,
    vertices: Vertices,
    hops: int = 1,
    within: int | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Case]:
    """The graph is read as often for many vertices as for one. `within` limits the cycles."""
    if not len(vertices):
        return []
    rows, graph = ranking.rows(vertices), ranking.graph
    cycles: list[pa.Table | None] = [None] * len(vertices)
    longest = 0
    if not why_no_cycles(graph):
        cycles, longest = cycles_of(graph, vertices, within, ranking.threads)
    facts = zip(
        parties(rows),
        rows["rank"].to_pylist(),
        rows["score"].to_pylist(),
        ranking.known(vertices),
        reasons_of(ranking, vertices),
        neighbours_of(ranking, vertices, hops, warn),
        cycles,
        strict=True,
    )
    return [
        Case(ranking, party, rank, score, known, why, near, ranking.ring_of(party), loops, longest)
        for party, rank, score, known, why, near, loops in facts
    ]
