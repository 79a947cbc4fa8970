"""The rings among a ranking's high scorers, as tables: members, counterparties, amounts, dates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.ranking.rings import Ring, Scores, find_rings
from graphmill.engines.ranking.selection import Flags
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.links import Links, Totals, Vertices, links_of
from graphmill.tasks.data.parties import dates, filled_table, parties
from graphmill.tasks.data.ranker import SHOWN_RINGS
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table, counted


def write_rings(
    context: Context, scores: Scores, listed: Vertices, known: Flags, threads: int
) -> tuple[dict[int, int], list[Table]]:
    """Gives each member's ring, and the first few rings to show."""
    graph = context.graph

    def edges_of(vertices: Vertices) -> tuple[Vertices, Vertices]:
        edges = links_of(graph, "edges", vertices, threads, values=False)
        return edges.src, edges.dst

    rings = find_rings(scores, listed, graph.degrees(), edges_of)
    ranks = np.zeros(graph.vertices, np.int32)
    ranks[listed] = np.arange(1, len(listed) + 1)
    tables = _tables(graph, rings, {"score": scores, "rank": ranks, "known": known}, threads)
    for name, table in tables.items():
        context.draft.write(name, table)
    ring_of = {int(v): number for number, ring in enumerate(rings, 1) for v in ring.members}
    return ring_of, [_overview(tables["ring_summary"], tables["rings"])] if rings else []


def _tables(
    graph: StoredGraph, rings: list[Ring], of_vertex: Mapping[str, NDArray[Any]], threads: int
) -> dict[str, pa.Table]:
    members = _keys([ring.members for ring in rings])
    shared = _keys([ring.counterparties for ring in rings])
    ring, links = _payments(graph, members, shared, threads)

    # A payment counts for both of its ends.
    twice = links[np.tile(np.arange(len(links)), 2)]
    by_end = Totals.of(twice, _key(np.tile(ring, 2), np.r_[links.src, links.dst]))
    triples, edge = np.unique(np.c_[ring, links.src, links.dst], axis=0, return_inverse=True)
    by_edge = Totals.of(links, edge.ravel())
    pairs = np.unique(np.c_[triples[:, 0], np.sort(triples[:, 1:], axis=1)], axis=0)
    ends = np.sort(_key(pairs[:, :1], pairs[:, 1:]), axis=None)
    partners = np.searchsorted(ends, shared, "right") - np.searchsorted(ends, shared)

    def listing(keys: NDArray[np.int64], columns: Mapping[str, Any]) -> pa.Table:
        ids = graph.ids_at(_vertex(keys))
        named = dict(zip(ids.column_names, ids.columns, strict=True))
        return pa.table({"ring": keys >> 32, **named, **columns, **by_end.columns(keys)})

    numbers, own = np.arange(1, len(rings) + 1), _vertex(members)

    def per_ring(keys: NDArray[np.int64], values: NDArray[Any] | None = None) -> NDArray[Any]:
        return np.bincount(keys >> 32, values, len(rings) + 1)[1:]

    summary = {
        "ring": numbers,
        "members": per_ring(members),
        "known": per_ring(members, of_vertex["known"][own]).astype(np.int64),
        "total_score": per_ring(members, of_vertex["score"][own]).astype(np.float64),
        "counterparties": per_ring(shared),
    }
    edges = {"ring": triples[:, 0]}
    edges |= {end: graph.ids_at(triples[:, at])["id"] for at, end in ((1, "src"), (2, "dst"))}
    by_member = listing(members, {name: values[own] for name, values in of_vertex.items()})
    by_shared = listing(shared, {"members": partners})
    return {
        "rings": by_member.sort_by([("ring", "ascending"), ("rank", "ascending")]),
        "ring_summary": pa.table(summary | Totals.of(links, ring).columns(numbers)),
        "ring_counterparties": by_shared.sort_by(
            [("ring", "ascending"), ("members", "descending")]
        ),
        "ring_edges": pa.table(edges | by_edge.columns(by_edge.keys)),
    }


def _payments(
    graph: StoredGraph, members: NDArray[np.int64], shared: NDArray[np.int64], threads: int
) -> tuple[NDArray[np.int64], Links]:
    """The events, or else edges, from a member to the rest of its ring, and the ring of each.

    One between members of two rings counts for both, if each is the other's counterparty.
    """
    ring_of = np.zeros(graph.vertices, np.int32)
    ring_of[_vertex(members)] = members >> 32

    def inside(src: Vertices, dst: Vertices) -> list[Flags]:
        of_src = (ring_of[src] > 0) & (ring_of[src] == ring_of[dst])
        of_src |= np.isin(_key(ring_of[src], dst), shared)
        return [of_src, np.isin(_key(ring_of[dst], src), shared)]

    links = links_of(
        graph,
        "events" if graph.has_events else "edges",
        _vertex(members),
        threads,
        keep=lambda src, dst: np.logical_or(*inside(src, dst)),
    )
    of_src, of_dst = map(np.flatnonzero, inside(links.src, links.dst))
    ring = np.r_[ring_of[links.src[of_src]], ring_of[links.dst[of_dst]]].astype(np.int64)
    return ring, links[np.r_[of_src, of_dst]]


def _key(ring: NDArray[Any], vertex: NDArray[Any]) -> NDArray[np.int64]:
    """A ring and a vertex in one integer."""
    return np.asarray(ring.astype(np.int64) << 32 | vertex)


def _vertex(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return keys & 0xFFFFFFFF


def _keys(by_ring: list[Vertices]) -> NDArray[np.int64]:
    rings = np.repeat(np.arange(1, len(by_ring) + 1), np.array([*map(len, by_ring)], np.intp))
    return _key(rings, np.concatenate([np.empty(0, np.int64), *by_ring]))


def _overview(summary: pa.Table, members: pa.Table) -> Table:
    starts = np.searchsorted(members["ring"].to_numpy(), summary["ring"].to_numpy()[:SHOWN_RINGS])
    shown = summary.slice(0, SHOWN_RINGS)
    cells: dict[str, list[Cell]] = {
        "ring": shown["ring"].to_pylist(),
        "members": shown["members"].to_pylist(),
        "known": [count or None for count in shown["known"].to_pylist()],
        "total score": [round(total, 1) for total in shown["total_score"].to_pylist()],
        "counterparties": shown["counterparties"].to_pylist(),
        "amount": shown["amount"].to_pylist(),
        "dates": dates(shown),
        "first member": [leader.name for leader in parties(members.take(starts))],
    }
    note = (
        "A ring's total score is how many of its members the model expects to be positive. "
        f"The table `rings` has the members of {counted(len(summary), 'ring')}."
    )
    return filled_table("The strongest rings", cells, note, topic="rings")
