"""Estimating a count from random walks down the search tree (Knuth, 1975).

A walk binds the pattern's vertices one by one, each drawn from the candidates that fit those before
it. The product of the inverse chances of its draws is an unbiased estimate of the embeddings.
Candidates are drawn by degree, since a hub leads to more of them. Of a long row only evenly spaced
entries are looked at, so a walk's time is bounded whatever the pattern and the graph.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import log2, sqrt
from statistics import NormalDist
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.blocks import signed
from graphmill.engines.mining.cpu.intrinsics import bare_kernel, is_set, pointer
from graphmill.engines.mining.cpu.runners import cpu_runner
from graphmill.engines.mining.cpu.sets import lower_bound
from graphmill.engines.mining.estimate import CONFIDENCE, Interval
from graphmill.engines.mining.pattern import Pattern, automorphisms
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import Stars
from graphmill.engines.stopping import Flag, call_stoppable, on_stoppable_threads

# Walking ends once the interval's half-width is this share of the estimate.
PRECISION = 0.005
_BATCH_WALKS = 512
_FIRST_BATCHES = 32
_MOST_BATCHES = 1 << 15
_LOOKED_AT = 128
_MOST_POWER = 3
_ABSENT = -1
_NO_DYADS = np.empty(0, np.uint8)


class _Steps(NamedTuple):
    """A pattern in the order of the walk."""

    # [level, earlier level]: the dyads that the earlier vertex may have with it, as bits; 0 for no
    # condition, or `_ABSENT` if they must not be adjacent.
    needs: NDArray[np.int64]
    labels: NDArray[np.int64]
    # A candidate is drawn in proportion to this power of its degree.
    powers: NDArray[np.int64]
    # A clique's vertices ascend, and only their higher neighbours count as the degree.
    ascending: bool


class _Batch(NamedTuple):
    """The sum of the walks' estimates and of their squares, in units of 2^exponent."""

    exponent: int
    total: float
    squares: float


def estimate_by_walks(
    graph: RankedGraph,
    pattern: Pattern,
    *,
    induced: bool,
    seed: Sequence[int],
    seconds: float,
    threads: int,
) -> tuple[Interval, int]:
    """The matches, and the walks taken. They depend only on the seed, unless time runs out.

    A count that took no walk is exact.
    """
    if pattern.size > 2 and pattern.fan_direction and not (induced or pattern.labels):
        # The degrees give stars at once, and a large one has too many symmetries to list.
        stars = cpu_runner(Stars(pattern.size - 1, False, pattern.fan_direction), graph)
        count = stars(np.arange(graph.vertices, dtype=np.uint32), np.empty(0, np.int64))
        return Interval(count, count, count), 0
    pattern = pattern.with_exact_arrows() if induced else pattern
    steps, csr, deadline = _steps(pattern, induced), graph.csr, perf_counter() + seconds
    degrees = csr.offsets[1:] - csr.split if steps.ascending else graph.degrees
    roots = degrees.astype(np.float64) ** int(steps.powers[0])
    if pattern.labels:
        roots *= graph.labels == steps.labels[0]
    if not roots.any():
        return Interval(0, 0, 0), 0
    dyads = graph.require_arcs().dyads if pattern.directed else _NO_DYADS
    given = *graph.rows(), dyads, graph.labels, np.cumsum(roots), steps
    batches: dict[int, _Batch] = {}

    def walk(thread: int) -> None:
        path, found = np.empty(pattern.size, np.int64), np.empty(_LOOKED_AT, np.int64)
        sums, logs = np.empty(_LOOKED_AT), np.empty(_BATCH_WALKS)
        for number in waiting:
            if number and perf_counter() > deadline:
                return
            chances = np.random.default_rng([*seed, number]).random((_BATCH_WALKS, pattern.size, 2))
            call_stoppable(_walk, *given, chances, path, found, sums, logs)
            exponent = int(max(logs.max(), 0))
            values = np.exp2(logs - exponent)
            batches[number] = _Batch(exponent, float(values.sum()), float((values * values).sum()))

    symmetries = 1 if steps.ascending else len(automorphisms(pattern))
    while True:
        waiting = iter(list(range(len(batches), max(2 * len(batches), _FIRST_BATCHES))))
        on_stoppable_threads(walk, threads)
        mean, margin = _mean_and_margin([batches[number] for number in sorted(batches)])
        is_precise = mean > 0 and margin <= Fraction(PRECISION) * mean
        if is_precise or len(batches) >= _MOST_BATCHES or perf_counter() > deadline:
            ends = (max(round((mean + side * margin) / symmetries), 0) for side in (0, -1, 1))
            return Interval(*ends), len(batches) * _BATCH_WALKS


def _mean_and_margin(batches: Sequence[_Batch]) -> tuple[Fraction, Fraction]:
    top, walks = max(batch.exponent for batch in batches), len(batches) * _BATCH_WALKS
    mean = sum(batch.total * 2.0 ** (batch.exponent - top) for batch in batches) / walks
    square = sum(batch.squares * 4.0 ** (batch.exponent - top) for batch in batches) / walks
    deviation = sqrt(max(square - mean * mean, 0.0) / (walks - 1))
    margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * deviation
    return Fraction(mean) * 2**top, Fraction(margin) * 2**top


def _steps(pattern: Pattern, induced: bool) -> _Steps:
    """The most constrained vertex goes next, so that a walk that must fail does so early."""
    rows, order = pattern.rows, list[int]()
    bound = dict.fromkeys(range(pattern.size), 0)
    while bound:
        order.append(vertex := max(bound, key=lambda v: (bound[v], len(rows[v]))))
        del bound[vertex]
        for neighbour in rows[vertex].keys() & bound.keys():
            bound[neighbour] += 1
    needs = np.full((pattern.size, pattern.size), _ABSENT if induced else 0, np.int64)
    for level, vertex in enumerate(order):
        for earlier in range(level):
            needs[level, earlier] = rows[order[earlier]].get(vertex, needs[level, earlier])
    later = [sum(v in rows[vertex] for v in order[level:]) for level, vertex in enumerate(order)]
    labels = [pattern.labels[vertex] if pattern.labels else -1 for vertex in order]
    ascending = pattern.is_clique and pattern.is_plain
    return _Steps(needs, np.array(labels), np.minimum(later, _MOST_POWER), ascending)


@bare_kernel
def _walk(
    offsets: NDArray[np.int64],
    split: NDArray[np.int64],
    targets: NDArray[np.uint32],
    dyads: NDArray[np.uint8],
    labels: NDArray[np.int32],
    root_sums: NDArray[np.float64],
    steps: _Steps,
    chances: NDArray[np.float64],
    path: NDArray[np.int64],
    found: NDArray[np.int64],
    sums: NDArray[np.float64],
    logs: NDArray[np.float64],
    stop: Flag,
) -> None:
    """Write each walk's estimate as its logarithm to base 2, since it may pass a float's range."""
    needs, row = steps.needs, pointer(targets)
    starts = split if steps.ascending else offsets
    for walk in range(len(logs)):
        if is_set(stop):
            return
        drawn = (1 - chances[walk, 0, 0]) * root_sums[-1]
        root = path[0] = lower_bound(pointer(root_sums), 0, len(root_sums) - 1, drawn)
        log = log2(root_sums[-1]) - steps.powers[0] * log2(float(offsets[root + 1] - starts[root]))
        for level in range(1, len(path)):
            start, end, scanned = 0, len(targets) + 1, 0
            for earlier in range(level):
                first, last = starts[path[earlier]], offsets[path[earlier] + 1]
                if steps.ascending:
                    first = lower_bound(row, first, last, path[level - 1] + 1)
                if needs[level, earlier] > 0 and last - first < end - start:
                    start, end, scanned = first, last, earlier
            stride = (end - start - 1) // _LOOKED_AT + 1 if end > start else 1
            count, total = 0, 0.0
            for arc in range(start + int(chances[walk, level, 0] * stride), end, stride):
                vertex = signed(targets[arc])
                fits = steps.labels[level] < 0 or labels[vertex] == steps.labels[level]
                for earlier in range(level):
                    need, place = needs[level, earlier], arc
                    fits = fits and vertex != path[earlier]
                    if not fits:
                        break
                    if need and earlier != scanned:
                        last = offsets[path[earlier] + 1]
                        place = lower_bound(row, starts[path[earlier]], last, vertex)
                        fits = (place < last and targets[place] == vertex) == (need > 0)
                    if fits and need > 0 and len(dyads):
                        fits = need >> (dyads[place] - 1) & 1 == 1
                if fits:
                    total += float(offsets[vertex + 1] - starts[vertex]) ** steps.powers[level]
                    found[count], sums[count] = vertex, total
                    count += 1
            if not total:
                log = -np.inf
                break
            drawn = (1 - chances[walk, level, 1]) * total
            vertex = path[level] = found[lower_bound(pointer(sums), 0, count - 1, drawn)]
            chance = float(offsets[vertex + 1] - starts[vertex]) ** steps.powers[level] / total
            log += log2(stride / chance)
        logs[walk] = log
