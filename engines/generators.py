"""Seeded undirected graphs for benchmarks. The result does not depend on the threads.

`degree` arcs per vertex are drawn, and loops and repeats are then dropped. Building takes about
9 bytes per arc at its peak.
"""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.jit import inlined, kernel
from graphmill.engines.machine import available_cores
from graphmill.engines.threads import on_threads

# Graph500's quadrant probabilities (0.57, 0.19, 0.19, 0.05) as running sums out of 2^16.
_KRONECKER = (37356, 49807, 62259)
_UNIFORM = (16384, 32768, 49152)


def kronecker(scale: int, degree: int = 16, *, seed: int = 0, threads: int | None = None) -> Graph:
    """A Graph500 power-law graph on 2^scale vertices, with the ids shuffled."""
    return _generate(scale, degree, _KRONECKER, seed, threads or available_cores())


def uniform(scale: int, degree: int = 16, *, seed: int = 0, threads: int | None = None) -> Graph:
    """A graph on 2^scale vertices in which every edge is equally likely."""
    return _generate(scale, degree, _UNIFORM, seed, threads or available_cores())


def _generate(
    scale: int, degree: int, quadrants: tuple[int, int, int], seed: int, threads: int
) -> Graph:
    if not 0 <= scale <= 30 or degree < 0:
        raise Refusal(f"scale must be 0 to 30 and degree at least 0, not {scale} and {degree}")
    random = np.random.default_rng(seed)
    stream = random.integers(1 << 63, dtype=np.uint64)
    permutation = random.permutation(1 << scale).astype(np.uint32)
    keys = np.empty((degree << scale) // 2, np.uint64)

    def draw(thread: int) -> None:
        first, last = len(keys) * thread // threads, len(keys) * (thread + 1) // threads
        _draw_edges(keys[first:last], first, stream, scale, quadrants, permutation)

    on_threads(draw, threads)
    keys.sort()
    src, dst = np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint32)
    count = _distinct_edges(keys, src, dst)
    keys = np.empty(0, np.uint64)  # Free the keys before the graph is built.
    return Graph.from_edges(1 << scale, src[:count], dst[:count])


@inlined
def _random_word(stream: np.uint64, counter: int) -> np.uint64:
    """SplitMix64, which can jump to any place in its sequence."""
    word = stream + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _draw_edges(
    keys: NDArray[np.uint64],
    first: int,
    stream: np.uint64,
    scale: int,
    quadrants: tuple[int, int, int],
    permutation: NDArray[np.uint32],
) -> None:
    """Each key is an edge, with its lower end in the high half."""
    a, ab, abc = quadrants
    words, mask = (scale + 3) // 4, (1 << scale) - 1
    for i in range(len(keys)):
        src = dst = 0
        for k in range(words):
            word = np.int64(_random_word(stream, (first + i) * words + k))
            for part in range(4):
                draw = int(word >> (16 * part)) & 0xFFFF
                src = 2 * src + (draw >= ab)
                dst = 2 * dst + ((draw >= a) ^ (draw >= ab) ^ (draw >= abc))
        keys[i] = (src & mask) << 32 | (dst & mask)
    # A loop of its own, so that its cache misses overlap.
    for i in range(len(keys)):
        one, other = permutation[keys[i] >> np.uint64(32)], permutation[np.uint32(keys[i])]
        keys[i] = np.uint64(min(one, other)) << np.uint64(32) | np.uint64(max(one, other))


@kernel
def _distinct_edges(
    keys: NDArray[np.uint64], src: NDArray[np.uint32], dst: NDArray[np.uint32]
) -> int:
    count = 0
    for i in range(len(keys)):
        src[count], dst[count] = keys[i] >> np.uint64(32), np.uint32(keys[i])
        if src[count] != dst[count] and (i == 0 or keys[i] != keys[i - 1]):
            count += 1
    return count
