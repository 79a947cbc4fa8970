"""PageRank by range. The state and the step are those of `engines.traversal.pagerank`."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.traversal import pagerank
from graphmill.engines.traversal.checks import BadWeight
from graphmill.engines.traversal.spmv import RankUpdate, apply_sums
from graphmill.tasks.data.by_range import Division, RangeArray, ResultColumn, neighbour_sums
from graphmill.tasks.data.edge_grid import SectionCache, Share
from graphmill.tasks.stages.traverse.divided.columns import DividedResult
from graphmill.tasks.stages.traverse.divided.rounds import Rounds
from graphmill.tasks.stages.traverse.divided.sweepers import Sweeper
from graphmill.tasks.stages.traverse.divided.weights import WeightSpan
from graphmill.tasks.stages.traverse.job import TraversalJob, convergence_metrics


@dataclass(frozen=True)
class _Walk:
    damping: float
    restarts: frozenset[int]
    out_weights: RangeArray
    # The heaviest weight, by which all are divided. None if they do not count.
    unit: float | None

    def restart(self, vertices: range) -> NDArray[np.float64]:
        restart = np.zeros(len(vertices) if self.restarts else 0)
        for vertex in self.restarts:
            if vertex in vertices:
                restart[vertex - vertices.start] = 1 / len(self.restarts)
        return restart


def solve(
    division: Division, job: TraversalJob, sweeper: Sweeper, span: WeightSpan | None
) -> DividedResult:
    settings, vertices = job.settings, job.loaded.vertices
    dtype = pagerank.value_type(settings.damping, settings.tolerance, settings.weighted)
    unit = (span.heaviest or 1.0) if span and settings.weighted else None
    out_weights = division.array("out-weights", dtype)
    walk = _Walk(settings.damping, frozenset(job.personalise), out_weights, unit)
    rounds = Rounds(division, "pagerank", dtype)
    dangling = sum(division.each(_start, rounds.values, walk))
    if span and unit and span.lightest / unit < pagerank.LEAST_OUT_WEIGHT:
        for arc in filter(None, division.each(_first_underflow, unit)):
            raise BadWeight(pagerank.too_far_apart(unit), *arc)
    limits = settings.tolerance, settings.iterations, settings.max_iterations
    state = pagerank.Convergence(settings.damping, *limits)
    if (saved := rounds.resume()) is not None:
        state.done, state.error, dangling = rounds.done, saved["error"], saved["dangling"]
    with division.context.progress("PageRank", 1.0, state.share) as advance:
        while not state.finished:
            base_rank = state.base_rank(dangling, 1 if walk.restarts else vertices)
            totals = rounds.step(_step, sweeper, walk, base_rank)
            change, dangling = np.sum(totals, axis=0).tolist()
            progress = state.record(change)
            rounds.save_if_due(error=state.error, dangling=dangling)
            advance(progress)
    ranks = division.array("ranks", np.float64)
    total = sum(division.each(_total_rank, rounds.values, walk))
    division.each(_write_ranks, rounds.values, walk, total, ranks)
    metrics = convergence_metrics(state.done, state.converged, state.error)
    return DividedResult(division, ResultColumn(ranks, np.float64), metrics)


def _start(share: Share, contribs: RangeArray, walk: _Walk) -> float:
    """Write the out-weights and the first contributions, and return the dangling rank."""
    # The cache is left to the sections that the steps read: other ones, or those that no GPU keeps.
    uncached = replace(share, cache=SectionCache())
    out_weights = neighbour_sums(uncached, None, "out", unit=walk.unit).astype(contribs.dtype)
    sinks = out_weights == 0
    out_weights -= sinks
    walk.out_weights.put(share.number, out_weights)
    ranks = walk.restart(share.vertices) if walk.restarts else 1 / share.ranges.vertices
    with np.errstate(over="ignore"):  # Such an out-weight is refused next.
        contribs.put(share.number, ranks / np.abs(out_weights))
    return float((ranks * sinks).sum())


def _first_underflow(share: Share, unit: float) -> tuple[int, int, float] | None:
    """The first arc with a weight, out of a vertex whose scaled weights sum to almost nothing."""
    underflows = neighbour_sums(share, None, "out", unit=unit) < pagerank.LEAST_OUT_WEIGHT
    found = []
    for other in share.tiles:
        for section, forward, bits, _ in share.arcs_from(other, "out"):
            assert section.weights is not None
            own, far = section.ends(bits)[:: -1 if forward else 1]
            if len(lost := np.flatnonzero(underflows[own] & (section.weights > 0))):
                arc = lost[np.lexsort((far[lost], own[lost]))[0]]
                ends = share.vertices[own[arc]], share.ranges[other][far[arc]]
                found.append((*ends, float(section.weights[arc])))
    return min(found, default=None)


def _step(
    share: Share,
    before: RangeArray,
    after: RangeArray,
    sweeper: Sweeper,
    walk: _Walk,
    base_rank: float,
) -> NDArray[np.float64]:
    """One iteration. Returns this range's change in rank, and its dangling rank."""
    sums = sweeper.in_sums(sweeper.attach(share), before, walk.unit)
    contribs, out_weights = (array.get(share.number).copy() for array in (before, walk.out_weights))
    restart, totals = walk.restart(share.vertices), np.zeros((1, 2))
    update = RankUpdate(contribs, out_weights, restart, walk.damping, base_rank, totals)
    following = np.empty_like(contribs)
    apply_sums(sums, 0, len(sums), 0, following, update)
    after.put(share.number, following)
    return totals.ravel()


def _ranks(share: Share, contribs: RangeArray, walk: _Walk) -> NDArray[np.float64]:
    out_weights = np.abs(walk.out_weights.get(share.number))
    return np.asarray(np.multiply(contribs.get(share.number), out_weights, dtype=np.float64))


def _total_rank(share: Share, contribs: RangeArray, walk: _Walk) -> float:
    return float(_ranks(share, contribs, walk).sum())


def _write_ranks(
    share: Share, contribs: RangeArray, walk: _Walk, total: float, ranks: RangeArray
) -> None:
    ranks.put(share.number, _ranks(share, contribs, walk) / total)
