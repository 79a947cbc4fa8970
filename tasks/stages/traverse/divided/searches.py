"""Hops and distances from a source: every arc is relaxed until nothing changes (Bellman-Ford)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from graphmill.tasks.data.by_range import Division, RangeArray, ResultColumn
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.stages.traverse.divided.columns import DividedResult
from graphmill.tasks.stages.traverse.divided.rounds import Rounds
from graphmill.tasks.stages.traverse.divided.sweepers import Sweeper
from graphmill.tasks.stages.traverse.job import TraversalJob

_NO_HOPS = 2**32 - 1
# A range that holds this share of its edges within itself, as a part of a road network does,
# sweeps them again before the next exchange, up to this many times.
_LOCAL_SHARE, _LOCAL_SWEEPS = 0.8, 64


def bfs(division: Division, job: TraversalJob, sweeper: Sweeper) -> DividedResult:
    result = DividedResult(division, _search(division, sweeper, "bfs", job.source, False, np.int64))
    result.metrics = {"reached": result.not_null, "depth": result.largest}
    return result


def sssp(division: Division, job: TraversalJob, sweeper: Sweeper) -> DividedResult:
    distances = _search(division, sweeper, "sssp", job.source, job.loaded.weighted, np.float64)
    result = DividedResult(division, distances)
    result.metrics = {"reached": result.not_null, "farthest": result.largest}
    return result


def _search(
    division: Division,
    sweeper: Sweeper,
    name: str,
    source: int,
    weighted: bool,
    dtype: type[np.generic],
) -> ResultColumn:
    ranges, unreached = division.ranges, np.inf if weighted else _NO_HOPS
    rounds = Rounds(division, name, np.float64 if weighted else np.uint32)
    changed = np.ones((len(ranges), ranges.blocks), np.bool_)
    if rounds.resume() is None:
        division.each(_start, rounds.values, source, unreached)
        changed[:] = False
        changed.flat[source >> ranges.block_bits] = True
    label = "Distances" if name == "sssp" else "BFS"
    with division.context.progress(label, ranges.vertices, may_end_early=True) as advance:
        reported = 0
        while changed.any():
            stepped = rounds.step(_step, sweeper, changed, weighted, unreached)
            blocks, counts = zip(*stepped, strict=True)
            changed = np.array(blocks)
            rounds.save_if_due()
            advance(sum(counts) - reported)
            reported = sum(counts)
    return ResultColumn(rounds.values, dtype, unreached)


def _start(share: Share, lengths: RangeArray, source: int, unreached: float) -> None:
    values = np.full(len(share.vertices), unreached, lengths.dtype)
    if source in share.vertices:
        values[source - share.vertices.start] = 0
    lengths.put(share.number, values)


def _step(
    share: Share,
    before: RangeArray,
    after: RangeArray,
    sweeper: Sweeper,
    changed: Sequence[NDArray[np.bool_]],
    weighted: bool,
    unreached: float,
) -> tuple[NDArray[np.bool_], int]:
    """Returns the blocks that changed, and how many of the range's vertices are reached."""
    share, own = sweeper.attach(share), share.number
    given = before.get(own)
    minima = sweeper.minima(share, given, None if weighted else 1)
    for other in share.tiles:
        if changed[other].any():
            window = given if other == own else before.get(other)
            minima.relax(share.arcs_from(other, "in"), window, changed[other])
    if share.edges_with(own) >= _LOCAL_SHARE * sum(map(share.edges_with, share.tiles)):
        moving = share.ranges.blocks_with(minima.values() < given)
        for _ in range(_LOCAL_SWEEPS):
            if not moving.any():
                break
            moving = minima.relax_own(share.arcs_from(own, "in"), moving)
    lowest = minima.values()
    after.put(own, lowest)
    return share.ranges.blocks_with(lowest < given), int(np.count_nonzero(lowest != unreached))
