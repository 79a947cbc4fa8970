"""A ranked graph in blocks of consecutive ranks, for a graph that no process can hold.

A task holds one block of roots, and the other blocks stream past it, one at a time. Ranks ascend
with degree, as in `ranked`, so even a hub has few higher neighbours.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import kernel
from graphmill.engines.ranges import Histogram

LOW_HALF = 2**32 - 1
# Larger cliques need pivoting, which only the CPU has.
MAX_GPU_CLIQUE = 5
# Kernels keep their integers signed: Numba makes a float of a mix with unsigned words.
signed: Callable[[Any], Any] = np.int64


class Rows(NamedTuple):
    """The higher neighbours, sorted, of the vertices from `first` on."""

    first: int
    offsets: NDArray[np.int64]
    targets: NDArray[np.uint32]

    @classmethod
    def of(cls, keys: NDArray[np.uint64], block: range) -> "Rows":
        """From sorted `pair_keys` of a vertex and a neighbour."""
        starts = np.arange(block.start, block.stop + 1, dtype=np.uint64) << np.uint64(32)
        return cls(block.start, np.searchsorted(keys, starts), keys.astype(np.uint32))

    def part(self, start: int, stop: int) -> "Rows":
        """The rows at these places."""
        offsets = self.offsets[start : stop + 1]
        return Rows(
            self.first + start, offsets - offsets[0], self.targets[offsets[0] : offsets[-1]]
        )


class VertexCounts(NamedTuple):
    """Amounts to add to some vertices' counts. The vertices are distinct ranks, and ascend."""

    vertices: NDArray[np.uint32]
    counts: NDArray[np.uint64]

    @classmethod
    def of(cls, vertices: NDArray[np.uint32] | int, counts: NDArray[Any]) -> "VertexCounts":
        """Those that are not zero. A single number stands for the vertices from it on."""
        places = np.flatnonzero(counts)
        chosen = places + vertices if isinstance(vertices, int) else vertices[places]
        return cls(chosen.astype(np.uint32), counts[places].view(np.uint64))


def block_bounds(degrees: Histogram, vertex_weight: int, capacity: int) -> list[int]:
    """Ranks that cut the graph into blocks of about `capacity`, in arcs and weighted vertices."""
    weights = degrees.keys + vertex_weight
    totals, ranks = np.cumsum(weights * degrees.counts), np.cumsum(degrees.counts)
    wanted = np.arange(0, totals[-1], capacity)
    runs = np.searchsorted(totals, wanted, "right")
    bounds = ranks[runs] + (wanted - totals[runs]) // weights[runs]
    return sorted({*bounds.tolist(), int(ranks[-1])})


@kernel
def swap_halves(keys: NDArray[np.uint64]) -> None:
    for i in range(len(keys)):
        keys[i] = keys[i] << np.uint64(32) | keys[i] >> np.uint64(32)
