"""The graph that every engine takes: compressed sparse rows, each row sorted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphmill.engines.jit import kernel, prefetch
from graphmill.engines.threads import on_threads

_NO_WEIGHTS = np.empty(0, np.float64)
_AHEAD = 16


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph on the vertices 0 … n-1, with no loop and no repeated edge.

    An undirected edge is stored as two arcs. Targets are unsigned, which spares kernels the check
    for a negative index.
    """

    offsets: NDArray[np.int64]
    targets: NDArray[np.uint32]
    weights: NDArray[np.float64] | None = None
    directed: bool = False

    @classmethod
    def from_edges(
        cls,
        vertices: int,
        src: ArrayLike,
        dst: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        directed: bool = False,
        threads: int = 1,
    ) -> "Graph":
        """Build from edges in any order. Loops are dropped, and of repeats the first is kept."""
        tails, heads = _indices(src, vertices), _indices(dst, vertices)
        values = _NO_WEIGHTS if weights is None else np.array(weights, np.float64)
        if len(tails) != len(heads) or (weights is not None and len(values) != len(tails)):
            raise ValueError("src, dst and weights differ in length")
        if not _is_canonical(tails, heads, directed):
            tails, heads, values = _canonical(tails, heads, values, directed)
        offsets, targets, arc_weights = _rows(vertices, tails, heads, values, not directed, threads)
        return cls(offsets, targets, None if weights is None else arc_weights, directed)

    @property
    def vertices(self) -> int:
        return len(self.offsets) - 1

    @property
    def arcs(self) -> int:
        return len(self.targets)

    @property
    def edges(self) -> int:
        return self.arcs if self.directed else self.arcs // 2

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        """Arcs out of each vertex."""
        return np.diff(self.offsets)

    @cached_property
    def weight_range(self) -> tuple[float, float]:
        """The least and the greatest weight. Both are NaN if any weight is."""
        weights = _NO_WEIGHTS if self.weights is None else self.weights
        return float(weights.min(initial=np.inf)), float(weights.max(initial=0.0))

    def sources(self) -> NDArray[np.uint32]:
        """The vertex that each arc leaves."""
        return np.repeat(np.arange(self.vertices, dtype=np.uint32), self.degrees)

    @cached_property
    def _reversed(self) -> "Graph":
        values = _NO_WEIGHTS if self.weights is None else self.weights
        offsets, targets, weights = _rows(
            self.vertices, self.targets, self.sources(), values, False
        )
        return Graph(offsets, targets, None if self.weights is None else weights, directed=True)

    def transpose(self) -> "Graph":
        """Every arc reversed. Built once."""
        return self._reversed if self.directed else self

    def undirected(self) -> "Graph":
        """The same edges without direction. A directed graph's weights are left behind."""
        if not self.directed:
            return self
        return Graph.from_edges(self.vertices, self.sources(), self.targets)


def _indices(values: ArrayLike, vertices: int) -> NDArray[np.uint32]:
    array = np.asarray(values)
    if array.size and not (array.min() >= 0 and array.max() < vertices):
        raise ValueError(f"an edge names a vertex outside 0 … {vertices - 1}")
    if array.dtype == np.int32:
        array = array.view(np.uint32)
    # Read-only arrays would make Numba compile every kernel a second time.
    return np.require(array, np.uint32, ["C", "W"])


def _canonical(
    src: NDArray[np.uint32], dst: NDArray[np.uint32], weights: NDArray[np.float64], directed: bool
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float64]]:
    if not directed:
        src, dst = np.minimum(src, dst), np.maximum(src, dst)
    keys: NDArray[Any] = src.astype(np.uint64)
    keys <<= np.uint64(32)
    keys |= dst
    not_loop = src != dst
    keys = keys[not_loop]
    if len(weights):
        keys, first = np.unique(keys, return_index=True)
        weights = weights[not_loop][first]
    elif len(keys):
        keys.sort()
        keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    return (keys >> np.uint64(32)).astype(np.uint32), keys.astype(np.uint32), weights


@kernel
def _is_canonical(src: NDArray[np.uint32], dst: NDArray[np.uint32], directed: bool) -> bool:
    for i in range(len(src)):
        if src[i] == dst[i] or (not directed and src[i] > dst[i]):
            return False
        if i and (src[i - 1] > src[i] or (src[i - 1] == src[i] and dst[i - 1] >= dst[i])):
            return False
    return True


def sorting_threads(threads: int, vertices: int, arcs: int) -> int:
    """Each thread of a counting sort has a cursor for every vertex, which its arcs must repay."""
    return max(1, min(threads, arcs // (4 * vertices + (1 << 17))))


def place_cursors(counts: NDArray[np.int64], starts: NDArray[np.int64]) -> None:
    """Turn each thread's counts for each row into the place of its first entry in that row."""
    np.cumsum(counts[:-1], axis=0, out=counts[1:])
    counts[0] = 0
    counts += starts


def _rows(
    vertices: int,
    src: NDArray[np.uint32],
    dst: NDArray[np.uint32],
    weights: NDArray[np.float64],
    mirror: bool,
    threads: int = 1,
) -> tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.float64]]:
    """A stable counting sort, so edges in canonical order leave every row sorted."""
    threads = sorting_threads(threads, vertices, len(src) * (1 + mirror))
    cuts = [slice(len(src) * t // threads, len(src) * (t + 1) // threads) for t in range(threads)]
    # NumPy allocates, not the kernel: it asks for huge pages.
    offsets, cursors = np.zeros(vertices + 1, np.int64), np.zeros((threads, vertices), np.int64)
    on_threads(lambda t: _count_rows(src[cuts[t]], dst[cuts[t]], mirror, cursors[t]), threads)
    np.cumsum(cursors.sum(axis=0), out=offsets[1:])
    place_cursors(cursors, offsets[:-1])
    targets = np.empty(offsets[-1], np.uint32)
    arc_weights = np.empty(len(targets) if len(weights) else 0, np.float64)

    def fill(thread: int) -> None:
        own = src[cuts[thread]], dst[cuts[thread]], weights[cuts[thread]]
        _fill_rows(*own, mirror, cursors[thread], targets, arc_weights)

    on_threads(fill, threads)
    return offsets, targets, arc_weights


@kernel
def _count_rows(
    src: NDArray[np.uint32], dst: NDArray[np.uint32], mirror: bool, counts: NDArray[np.int64]
) -> None:
    for i in range(len(src)):
        counts[src[i]] += 1
        if mirror:
            counts[dst[i]] += 1


@kernel
def _fill_rows(
    src: NDArray[np.uint32],
    dst: NDArray[np.uint32],
    weights: NDArray[np.float64],
    mirror: bool,
    cursors: NDArray[np.int64],
    targets: NDArray[np.uint32],
    arc_weights: NDArray[np.float64],
) -> None:
    # The end by which the edges are not sorted.
    scattered, last = dst if mirror else src, len(src) - 1
    for i in range(len(src)):
        prefetch(cursors, scattered[np.uint64(min(i + 2 * _AHEAD, last))])
        prefetch(targets, cursors[scattered[np.uint64(min(i + _AHEAD, last))]])
        tail, head = src[i], dst[i]
        place = np.uint64(cursors[tail])
        targets[place], cursors[tail] = head, cursors[tail] + 1
        if len(weights):
            arc_weights[place] = weights[i]
        if mirror:
            place = np.uint64(cursors[head])
            targets[place], cursors[head] = tail, cursors[head] + 1
            if len(weights):
                arc_weights[place] = weights[i]
