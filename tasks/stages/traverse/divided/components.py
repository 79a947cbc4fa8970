"""Weak components by range, in the manner of FastSV (Zhang, Azad and Hu, 2020).

A vertex's label is a vertex of its component, and falls to the lowest. In a round it takes its
neighbours' labels and its label's label, and *hooks*: it offers what it found to its old label.
The last two make the rounds grow with the logarithm of the diameter, not with the diameter.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.ranges import Histogram, look_up, sorted_places, sorted_shifts
from graphmill.tasks.data.by_range import Division, RangeArray, ResultColumn
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.stages.traverse.divided.columns import DividedResult
from graphmill.tasks.stages.traverse.divided.rounds import Rounds
from graphmill.tasks.stages.traverse.divided.sweepers import Sweeper
from graphmill.tasks.stages.traverse.job import LISTED_COMPONENTS, ComponentSizes, TraversalJob


def solve(division: Division, _: TraversalJob, sweeper: Sweeper) -> DividedResult:
    ranges, rounds = division.ranges, Rounds(division, "components", np.uint32)
    if rounds.resume() is None:
        division.each(_start, rounds.values)
    changed, hooks = np.ones((len(ranges), ranges.blocks), np.bool_), [0] * len(ranges)
    likely_most = 2 * ranges.vertices.bit_length()
    with division.context.progress("Components", likely_most, may_end_early=True) as advance:
        while changed.any():
            stepped = rounds.step(_step, sweeper, changed, hooks)
            blocks, hooks = map(list, zip(*stepped, strict=True))
            changed = np.array(blocks)
            rounds.save_if_due()
            advance(rounds.done <= likely_most)
    return _numbered(division, rounds.values)


def _start(share: Share, labels: RangeArray) -> None:
    labels.put(share.number, np.arange(share.vertices.start, share.vertices.stop, dtype=np.uint32))


def _step(
    share: Share,
    before: RangeArray,
    after: RangeArray,
    sweeper: Sweeper,
    changed: Sequence[NDArray[np.bool_]],
    hooks: Sequence[int],
) -> tuple[NDArray[np.bool_], int]:
    """Returns the blocks that changed, and how many hooks it wrote for the next round."""
    labels, own = before.get(share.number), share.vertices
    share, grandparents = sweeper.attach(share), np.empty_like(labels)
    minima = sweeper.minima(share, labels, 0)
    for other, vertices in enumerate(share.ranges):
        window = before.get(other)
        look_up(labels, vertices.start, window, grandparents)
        if other in share.tiles and changed[other].any():
            minima.relax(share.arcs_from(other, "both"), window, changed[other])
    lowest = minima.values()
    # A label is never above its vertex, so no hook comes from a lower range.
    for other in range(share.number, len(share.ranges)):
        if hooks[other]:
            targets, offers = before.beside("hooks", np.uint32).get(other).reshape(2, -1)
            inside = (targets >= own.start) & (targets < own.stop)
            np.minimum.at(lowest, targets[inside] - own.start, offers[inside])
    hooking = (lowest < grandparents) & (labels != np.arange(own.start, own.stop, dtype=np.uint32))
    if count := int(np.count_nonzero(hooking)):
        offered = np.stack([labels[hooking], lowest[hooking]])
        after.beside("hooks", np.uint32).put(share.number, offered)
    np.minimum(lowest, grandparents, out=lowest)
    after.put(share.number, lowest)
    return share.ranges.blocks_with(lowest < labels), count


def _numbered(division: Division, labels: RangeArray) -> DividedResult:
    """Numbered from 0 by falling size, and then by first vertex."""
    sizes, at_roots = labels.beside("sizes", np.int32), labels.beside("numbers", np.uint32)
    histograms = division.each(_count_members, labels, sizes)
    found = division.each(_number_roots, sizes, sorted_shifts(histograms), at_roots)
    numbers = division.array("component-numbers", np.uint32)
    division.each(_number_members, labels, at_roots, numbers)
    largest = [row[1:] for row in sorted(row for rows in found for row in rows)]
    negated, counts = Histogram.merged(histograms)
    metrics = {"components": int(counts.sum()), "largest_component": largest[0][0]}
    summary = ComponentSizes(largest, int(counts[negated == -1].sum()))
    return DividedResult(division, ResultColumn(numbers, np.int64), metrics, summary)


def _count_members(share: Share, labels: RangeArray, sizes: RangeArray) -> Histogram:
    """Write the size of each component at its first vertex. The histogram is of minus those."""
    own = share.vertices
    counts = np.zeros(len(own), np.int64)
    for other in range(share.number, len(share.ranges)):
        window = labels.get(other)
        np.add.at(counts, window[(window >= own.start) & (window < own.stop)] - own.start, 1)
    sizes.put(share.number, counts)
    return Histogram.of(-counts[counts > 0])


def _number_roots(
    share: Share, sizes: RangeArray, shifts: Sequence[NDArray[np.int64]], at_roots: RangeArray
) -> list[tuple[int, int, int]]:
    """Returns the number, size and first vertex of those that are among the largest."""
    counts = sizes.get(share.number)
    is_root, numbers = counts > 0, np.zeros(len(counts), np.uint32)
    numbers[is_root] = sorted_places(-counts[is_root], shifts[share.number])
    at_roots.put(share.number, numbers)
    listed = np.flatnonzero(is_root & (numbers < LISTED_COMPONENTS))
    return [(int(numbers[root]), int(counts[root]), share.vertices[root]) for root in listed]


def _number_members(
    share: Share, labels: RangeArray, at_roots: RangeArray, numbers: RangeArray
) -> None:
    numbers.put(share.number, at_roots.at(labels.get(share.number), share.ranges))
