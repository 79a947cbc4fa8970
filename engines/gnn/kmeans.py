"""Weighted k-means for many clusters.

A part needs a centroid for every ten of its vertices, so flat k-means would take quadratic time.
Points are split into a few groups, and each group again, until few clusters are left to find.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphmill.engines.gnn.parts import Floats, Indices

_MAX_FLAT_CLUSTERS = 128
_BRANCHES = 32
_ITERATIONS = 10
_POINTS_PER_CENTRE = 64
_CHUNK = 4096


def cluster(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Each point's cluster, numbered without gaps. There are at most `count`."""
    labels = np.empty(len(points), np.int32)
    stack, used = [(np.arange(len(points)), count)], 0
    while stack:
        members, wanted = stack.pop()
        if wanted >= len(members):
            assigned = np.arange(len(members))
        else:
            centres = wanted if wanted <= _MAX_FLAT_CLUSTERS else min(_BRANCHES, math.isqrt(wanted))
            assigned = _lloyd(points[members], weights[members], centres, rng)
            if wanted > _MAX_FLAT_CLUSTERS and assigned.any():
                mass = np.bincount(assigned, weights[members])
                by_group = members[np.argsort(assigned, kind="stable")]
                groups = np.split(by_group, np.cumsum(np.bincount(assigned))[:-1])
                stack += zip(groups, _quotas(mass, wanted).tolist(), strict=True)
                continue
        labels[members] = used + assigned
        used += int(assigned.max(initial=-1)) + 1
    return labels


def _quotas(mass: NDArray[np.number], total: int) -> NDArray[np.int64]:
    """Clusters per group: one each, and the rest in proportion to `mass`."""
    ends = np.rint(np.cumsum(mass) / mass.sum() * (total - len(mass))).astype(np.int64)
    return np.asarray(np.diff(ends, prepend=0) + 1)


def _lloyd(
    points: Floats, weights: Floats, count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    # Sorting by these keys draws points in proportion to weight, without replacement.
    order = np.argsort(rng.exponential(size=len(points)) / weights)
    centres = points[order[:count]]
    sampled = rng.permutation(len(points))[: count * _POINTS_PER_CENTRE]
    sample, mass = points[sampled], weights[sampled]
    for _ in range(_ITERATIONS):
        nearest = _nearest(sample, centres)
        shape = count, len(sample)
        members = sparse.csc_array((mass, nearest, np.arange(len(sample) + 1)), shape=shape)
        totals = np.bincount(nearest, mass, count)
        non_empty = totals > 0
        centres[non_empty] = (members @ sample)[non_empty] / totals[non_empty, None]
    return np.unique(_nearest(points, centres), return_inverse=True)[1]


def _nearest(points: Floats, centres: Floats) -> NDArray[np.intp]:
    half_norms = (centres**2).sum(axis=1) / 2
    chunks = (points[start : start + _CHUNK] for start in range(0, len(points), _CHUNK))
    return np.concatenate([(chunk @ centres.T - half_norms).argmax(axis=1) for chunk in chunks])
