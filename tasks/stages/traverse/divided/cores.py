"""Core numbers by range (Montresor, De Pellegrini and Miorandi, 2013).

An estimate starts at the degree, and falls towards the h-index of the neighbours' estimates. It
never passes the core number, and stops there.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from graphmill.engines.traversal import sweeps
from graphmill.tasks.data.by_range import Division, RangeArray, ResultColumn, neighbour_sums
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.stages.traverse.divided.columns import DividedResult
from graphmill.tasks.stages.traverse.divided.rounds import Rounds
from graphmill.tasks.stages.traverse.job import TraversalJob


def solve(division: Division, job: TraversalJob) -> DividedResult:
    """The shares must be those of the undirected graph."""
    rounds, vertices = Rounds(division, "cores", np.uint32), job.loaded.vertices
    if rounds.resume() is None:
        # A k-core has more than k * k / 2 edges.
        division.each(_start, rounds.values, isqrt(2 * job.loaded.edges))
    lowered, settled = [1] * len(division.ranges), 0
    with division.context.progress("Core numbers", vertices, may_end_early=True) as advance:
        while any(lowered):
            lowered = rounds.step(_step, lowered)
            rounds.save_if_due()
            advance(gained := max(vertices - sum(lowered) - settled, 0))
            settled += gained
    result = DividedResult(division, ResultColumn(rounds.values, np.int64))
    result.metrics = {"max_core": result.largest}
    return result


def _start(share: Share, estimates: RangeArray, most: int) -> None:
    estimates.put(share.number, neighbour_sums(share, None).clip(max=most))


def _step(share: Share, before: RangeArray, after: RangeArray, lowered: Sequence[int]) -> int:
    """Returns how many estimates fell. `lowered` holds that for each range, of the last round."""
    bounds = own = before.get(share.number)
    if any(lowered[other] for other in (share.number, *share.tiles)):
        counts = np.zeros((len(own), sweeps.GAP_CLASSES), np.uint32)
        for other in share.tiles:
            window = before.get(other)
            for arcs in share.arcs_from(other, "both"):
                sweeps.count_gaps(arcs, window, own, counts)
        bounds = sweeps.bound_h_indices(own, counts)
    after.put(share.number, bounds)
    return int(np.count_nonzero(bounds < own))
