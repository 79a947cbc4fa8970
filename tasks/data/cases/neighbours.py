"""The table `neighbours`: who an account deals with, and who they deal with."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import string_array, to_arrow, whole
from graphmill.tasks.data.cases.ranking import StoredRanking
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.links import Links, Totals, Vertices, links_of, marked
from graphmill.tasks.runtime.findings import counted

# A vertex with more edges is a hub, through which everything is near everything else.
HUB_DEGREE = 1000
_MOST_FOLLOWED = 1000
_OUT, _IN, _BOTH = range(3)


def neighbours_of(
    ranking: StoredRanking, vertices: Vertices, hops: int, warn: Callable[[str], None]
) -> list[pa.Table]:
    """A table for each vertex, by hop, then by rank, then by falling weight."""
    graph, threads = ranking.graph, ranking.threads
    edges = links_of(graph, "edges", vertices, threads)
    events = links_of(graph, "events", vertices, threads) if graph.has_events else edges
    reached, columns = [], []
    for vertex in vertices:
        own, paid = edges, events
        # A hub's million rows are worth not copying.
        if len(vertices) > 1:
            own, paid = (each[(each.src == vertex) | (each.dst == vertex)] for each in (own, paid))
        keys = _keys(graph, own, vertex)
        first = _hop(1, keys % 3, own, np.full(len(own), vertex), np.ones(len(own), np.int64))
        steps = [(keys // 3, first | Totals.of(paid, _keys(graph, paid, vertex)).columns(keys))]
        for hop in range(2, hops + 1):
            seen = np.concatenate([[vertex], *(far for far, _ in steps)])
            frontier = np.flatnonzero(marked(graph.vertices, steps[-1][0]))
            steps.append(_further(ranking, hop, frontier, seen, warn))
        reached.append(np.concatenate([far for far, _ in steps]))
        columns += [pa.table(step) for _, step in steps]
    # One reading of the ids and scores serves every vertex.
    joined = _named(ranking, np.concatenate(reached), pa.concat_tables(columns))
    starts = np.cumsum([0, *map(len, reached)]).tolist()
    order = [("hop", "ascending"), ("rank", "ascending"), ("weight", "descending")]
    return [joined[a:b].sort_by(order) for a, b in pairwise(starts)]


def _directions(graph: StoredGraph, leaves: NDArray[np.bool_]) -> NDArray[np.int64]:
    if graph.directed or graph.bipartite:
        return np.where(leaves, _OUT, _IN)
    return np.full(len(leaves), _BOTH)


def _keys(graph: StoredGraph, links: Links, vertex: int) -> NDArray[np.int64]:
    """The far end and the direction, in one integer."""
    leaves = links.src == vertex
    return np.where(leaves, links.dst, links.src).astype(np.int64) * 3 + _directions(graph, leaves)


def _hop(
    hop: int, directions: Vertices, edges: Links, via: Vertices, links: NDArray[np.int64]
) -> dict[str, pa.Array]:
    unweighted = pa.nulls(len(edges), pa.float64())
    return {
        "direction": string_array(["out", "in", "both"]).take(to_arrow(directions)),
        "weight": unweighted if edges.weight is None else to_arrow(edges.weight),
        "hop": to_arrow(np.full(len(edges), hop)),
        "via": to_arrow(via.astype(np.int64)),
        "links": to_arrow(links),
    }


def _further(
    ranking: StoredRanking,
    hop: int,
    frontier: Vertices,
    seen: Vertices,
    warn: Callable[[str], None],
) -> tuple[NDArray[np.int64], dict[str, pa.Array]]:
    """The vertices one step on, each with its edge to the highest-ranked one that leads to it."""
    graph = ranking.graph
    if len(frontier) > _MOST_FOLLOWED:
        warn(f"hop {hop} follows only the {_MOST_FOLLOWED:,} highest ranked of {len(frontier):,}")
        frontier = frontier[np.argsort(ranking.ranks[frontier])[:_MOST_FOLLOWED]]
    edges = links_of(graph, "edges", frontier, ranking.threads)
    degrees = np.bincount(np.r_[edges.src, edges.dst], minlength=graph.vertices)[frontier]
    if hubs := int((degrees > HUB_DEGREE).sum()):
        warn(f"hop {hop} does not pass through {counted(hubs, 'hub')} of over {HUB_DEGREE:,} edges")
    followed = marked(graph.vertices, frontier[degrees <= HUB_DEGREE])
    is_new = ~marked(graph.vertices, seen)
    edges = edges[followed[edges.src] & is_new[edges.dst] | followed[edges.dst] & is_new[edges.src]]
    leaves = followed[edges.src]
    via, far = np.where(leaves, [edges.src, edges.dst], [edges.dst, edges.src])
    order = np.argsort(ranking.ranks[via], kind="stable")
    reached, first, links = np.unique(far[order], return_index=True, return_counts=True)
    rows = order[first]
    columns = _hop(hop, _directions(graph, leaves[rows]), edges[rows], via[rows], links)
    # Beyond the first hop the events are not read, so the amount is the edge's weight.
    return reached, columns | Totals.of(edges[rows], reached).columns(reached)


def _named(ranking: StoredRanking, vertices: Vertices, steps: pa.Table) -> pa.Table:
    rows, via = ranking.rows(vertices), whole(steps["via"]).dictionary_encode()
    names = ranking.graph.ids_at(np.from_dlpack(via.dictionary))["id"]
    found = {name: table[name] for table in (rows, steps) for name in table.column_names}
    found["via"] = pc.take(names, via.indices)
    leading = [name for name in ("id", "side", "direction", "weight", "score") if name in found]
    return pa.table(dict.fromkeys(leading) | found)
