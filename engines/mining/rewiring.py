"""Random graphs with the same degrees, by edge swaps, and a job's counts on them.

A swap turns a→b and c→d into a→d and c→b, unless that makes a loop or a repeated edge. A refused
swap still counts as a step, so in the long run every reachable graph is equally likely.
"""

from dataclasses import dataclass, replace
from statistics import mean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.jit import inlined, kernel, prefetch
from graphmill.engines.mining.costs import wide_enough
from graphmill.engines.mining.job import MiningJob
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import raise_if_stopped

SWAPS_PER_EDGE = 10
_BATCH = 1 << 18
_AHEAD = 8
_HASH = np.uint64(0x9E3779B97F4A7C15)
_EMPTY = 0  # the key of a loop at vertex 0, which no graph has


@dataclass(frozen=True)
class Significance:
    """A count beside those of the rewired graphs. `z` is None if they are all equal."""

    count: int
    mean: float
    sd: float
    z: float | None
    p: float  # the share of all the graphs, the real one too, that have at least as many

    @classmethod
    def of(cls, count: int, rewired: list[int]) -> "Significance":
        if max(count, *rewired) >= 2**1000:
            raise Refusal("a count is too large for its mean and deviation to be floats")
        # Exact until the last step, since a count may have more digits than a float.
        excess, sd = float(mean(count - other for other in rewired)), stdev(rewired)
        p = (1 + sum(other >= count for other in rewired)) / (1 + len(rewired))
        return cls(count, float(mean(rewired)), sd, excess / sd if sd else None, p)


def rewired(graph: Graph, seed: int, number: int, *, bipartite: bool = False) -> Graph:
    """Rewiring `number` of a seed. Each vertex keeps its degree, or its in- and out-degree.

    A bipartite graph keeps its sides. If it is undirected, one side must be numbered first.
    """
    edges = np.stack([graph.sources(), graph.targets], axis=1)
    if not graph.directed:
        edges = edges[edges[:, 0] < edges[:, 1]]
    slots = np.zeros(2 << (3 * len(edges) // 2).bit_length(), np.uint64)
    _fill(edges, slots)
    rng, either_way = np.random.default_rng([seed, number]), not (graph.directed or bipartite)
    steps = SWAPS_PER_EDGE * len(edges)
    for done in range(0, steps, _BATCH):
        raise_if_stopped()
        picks = rng.integers(2 * len(edges), size=(min(_BATCH, steps - done), 2))
        _swap(edges, picks, either_way, slots)
    return Graph.from_edges(graph.vertices, edges[:, 0], edges[:, 1], directed=graph.directed)


def adapted(job: MiningJob, graph: RankedGraph) -> MiningJob:
    """The same plans, for a rewired graph. Parting a mutual pair gives a vertex more neighbours."""
    terms = []
    for term in job.terms:
        wide = wide_enough(term, graph) if isinstance(term, SearchPlan) else term
        if wide is None:
            raise Refusal("a rewired graph may have too many matches to count in 128 bits")
        terms.append(wide)
    return replace(job, terms=tuple(terms))


@inlined
def _key(tail: Any, head: Any) -> Any:
    return np.uint64(tail) << np.uint64(32) | np.uint64(head)


@inlined
def _home(slots: NDArray[np.uint64], key: Any) -> Any:
    return np.int64(key * _HASH >> np.uint64(24)) & (len(slots) - 1)


@inlined
def _find(slots: NDArray[np.uint64], key: Any) -> Any:
    """The slot that holds the key, or else the empty one where it would go."""
    slot = _home(slots, key)
    while slots[slot] != _EMPTY and slots[slot] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inlined
def _remove(slots: NDArray[np.uint64], key: Any) -> None:
    """Later keys move back into the gap, so that searches never slow down."""
    mask, gap = len(slots) - 1, _find(slots, key)
    slot = (gap + 1) & mask
    while slots[slot] != _EMPTY:
        if (slot - _home(slots, slots[slot])) & mask >= (slot - gap) & mask:
            slots[gap], gap = slots[slot], slot
        slot = (slot + 1) & mask
    slots[gap] = _EMPTY


@kernel
def _fill(edges: NDArray[np.uint32], slots: NDArray[np.uint64]) -> None:
    for i in range(len(edges)):
        key = _key(edges[i, 0], edges[i, 1])
        slots[_find(slots, key)] = key


@inlined
def _proposal(edges: NDArray[np.uint32], one: int, other: int, either_way: bool) -> Any:
    """The two edges that a swap would make. A pick's lowest bit turns an undirected edge round."""
    turned = other & either_way
    a, b = edges[one >> 1, 0], edges[one >> 1, 1]
    c, d = edges[other >> 1, turned], edges[other >> 1, 1 - turned]
    if either_way:
        return min(a, d), max(a, d), min(c, b), max(c, b)
    return a, d, c, b


@kernel
def _swap(
    edges: NDArray[np.uint32], picks: NDArray[np.int64], either_way: bool, slots: NDArray[np.uint64]
) -> None:
    last = len(picks) - 1
    for step in range(len(picks)):
        # Each swap makes six random reads, so those of later swaps are started early.
        soon, later = min(step + _AHEAD, last), min(step + 2 * _AHEAD, last)
        a, d, c, b = _proposal(edges, picks[soon, 0], picks[soon, 1], either_way)
        prefetch(slots, _home(slots, _key(a, d)))
        prefetch(slots, _home(slots, _key(c, b)))
        for side in range(2):
            prefetch(edges, picks[later, side] & ~1)
            edge = picks[soon, side] >> 1
            prefetch(slots, _home(slots, _key(edges[edge, 0], edges[edge, 1])))

        one, other = picks[step, 0] >> 1, picks[step, 1] >> 1
        a, d, c, b = _proposal(edges, picks[step, 0], picks[step, 1], either_way)
        first, second = _key(a, d), _key(c, b)
        if a == d or c == b or slots[_find(slots, first)] or slots[_find(slots, second)]:
            continue
        _remove(slots, _key(edges[one, 0], edges[one, 1]))
        _remove(slots, _key(edges[other, 0], edges[other, 1]))
        slots[_find(slots, first)] = first
        slots[_find(slots, second)] = second
        edges[one, 0], edges[one, 1], edges[other, 0], edges[other, 1] = a, d, c, b
