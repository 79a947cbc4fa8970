"""Mini-batches for the embedding model.

A batch visits some users. Each visit samples a few of the user's items, and splits them at random
into a context, from which the user's vector is made, and targets for it to predict. All visits of a
step share its negatives. A visit's sample depends on the step and the visit alone, so ranks that
divide a batch among them take the step that one rank would.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import inlined, kernel
from graphmill.engines.recommending.interactions import Floats, Indices, Matrix, item_counts

Longs = NDArray[np.int64]

_NEGATIVES = 1024
# A step has at least this many visits, and more where an epoch would pass this many steps.
_VISITS, _MOST_STEPS = 128, 512
# A user is visited once an epoch for every `_ITEMS_PER_VISIT` items, and samples up to `_SAMPLED`.
_ITEMS_PER_VISIT, _SAMPLED = 16, 32
# A visit passes over all of the user's items, so without a limit a hub would cost their square.
_MOST_VISITS = 64
_TARGET_SHARE = 0.3
# Negatives are drawn in proportion to this power of an item's popularity.
_NEGATIVE_POWER = 0.75
# The part of that bias which the logits undo. The rest keeps popularity out of the vectors.
_CORRECTED = 0.5
# Wide rows make for smaller batches, so that a step's rows stay under this size.
_STEP_BYTES = 24 << 20
# With fewer steps an epoch would learn too little to be worth validating.
_LEAST_STEPS = 16


@dataclass(frozen=True)
class Bags:
    """Bag b is the sum of rows `members[offsets[b]:offsets[b + 1]]`, each times its weight."""

    members: Longs
    offsets: Longs
    weights: Floats


@dataclass(frozen=True)
class Batch:
    """One rank's share of a step. Everything but `items` counts in positions of `items`."""

    items: Longs
    """The distinct rows that the step reads, the negatives first."""
    negative_bias: Floats
    """Added to the negatives' logits, to make up for how they were drawn."""
    masked: Longs
    """Flat positions in visits × negatives, where the negative is an item that the user has."""
    bags: Bags
    """The context of each visit, and then the mean of the targets of each."""
    transposed: Bags
    """For each of `items`, the bags that hold it."""


class Sampler:
    def __init__(self, matrix: Matrix, dim: int, seed: int, rank: int = 0, ranks: int = 1) -> None:
        self._matrix, self._seed, self._rank, self._ranks = matrix, seed, rank, ranks
        sizes = np.diff(matrix.indptr)
        # One item cannot be both context and target.
        self._visits_by_user = np.where(sizes > 1, -(-sizes // _ITEMS_PER_VISIT), 0).clip(
            max=_MOST_VISITS
        )
        self._visits = np.repeat(np.arange(len(sizes), dtype=np.int32), self._visits_by_user)
        scale = _STEP_BYTES / (4 * dim * (_VISITS * _SAMPLED + _NEGATIVES))
        wanted = max(
            min(_VISITS, len(self._visits) // _LEAST_STEPS), len(self._visits) // _MOST_STEPS
        )
        self.visits = max(1, min(wanted, int(_VISITS * scale)))
        """Visits in a step, over all ranks."""
        self.steps = -(-len(self._visits) // self.visits)
        self.negatives = max(16, int(_NEGATIVES * min(scale, 1)))
        self._chances = item_counts(matrix) ** _NEGATIVE_POWER
        self._cumulative = np.cumsum(self._chances)
        self._positions = np.full(matrix.shape[1], -1, np.int32)

    def expected_reads(self) -> NDArray[np.float64]:
        """How often each item is drawn in an epoch, on average. This is its heat."""
        matrix, sizes = self._matrix, np.diff(self._matrix.indptr)
        draws = self._visits_by_user * np.minimum(1, _SAMPLED / np.maximum(sizes, 1))
        sampled = np.bincount(matrix.indices, np.repeat(draws, sizes), matrix.shape[1])
        negatives = self.steps * self.negatives
        heat: NDArray[np.float64] = sampled + negatives * self._chances / (
            self._cumulative[-1] or 1
        )
        return heat

    def epoch(self, number: int) -> Iterator[Batch]:
        rng = np.random.default_rng([self._seed, 1, number])
        visits = rng.permutation(self._visits)
        for start in range(0, len(visits), self.visits):
            users = visits[start : start + self.visits]
            keys = rng.integers(0, 2**64, len(users), np.uint64)
            drawn = np.sort(rng.random(self.negatives)) * self._cumulative[-1]
            negatives, times = np.unique(
                np.searchsorted(self._cumulative, drawn), return_counts=True
            )
            bias = np.log(times) - _CORRECTED * np.log(self._chances[negatives])
            own = slice(self._rank, None, self._ranks)
            rows = self._matrix.indptr, self._matrix.indices
            items, masked, members, offsets, weights = _sample(
                *rows, users[own].copy(), keys[own].copy(), negatives, self._positions
            )
            transposed = Bags(*_transposed(members, offsets, weights, len(items)))
            bags = Bags(members, offsets, weights)
            yield Batch(items, bias.astype(np.float32), masked, bags, transposed)


@inlined
def _next(state: np.uint64) -> tuple[np.uint64, float]:
    """A step of Knuth's linear congruential generator, and its top bits as a share of 1."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, float(state >> np.uint64(11)) / 2.0**53


@kernel
def _sample(
    offsets: Indices,
    owned: Indices,
    users: Indices,
    keys: NDArray[np.uint64],
    negatives: Longs,
    positions: Indices,
) -> tuple[Longs, Longs, Longs, Longs, Floats]:
    """`positions` is all -1, before and after."""
    visits, count = len(users), len(negatives)
    items = np.empty(count + visits * _SAMPLED, np.int64)
    for at in range(count):
        items[at], positions[negatives[at]] = negatives[at], at
    samples = np.empty((visits, _SAMPLED), np.int64)
    bag_offsets = np.zeros(2 * visits + 1, np.int64)
    masked, masks = np.empty(visits * len(negatives), np.int64), 0
    for visit in range(visits):
        own = owned[offsets[users[visit]] : offsets[users[visit] + 1]].copy()
        size = min(_SAMPLED, len(own))
        state, share = _next(keys[visit])
        targets = min(size - 1, max(1, int(size * _TARGET_SHARE + share)))
        for at in range(size):
            state, share = _next(state)
            other = at + int(share * (len(own) - at))
            own[at], own[other] = own[other], own[at]
            if positions[own[at]] < 0:
                items[count], positions[own[at]] = own[at], count
                count += 1
            samples[visit, at] = positions[own[at]]
        # The targets stay among the negatives, as they would in a full softmax.
        for at in range(targets, len(own)):
            if 0 <= positions[own[at]] < len(negatives):
                masked[masks] = visit * len(negatives) + positions[own[at]]
                masks += 1
        bag_offsets[1 + visit], bag_offsets[1 + visits + visit] = size - targets, targets
    for bag in range(2 * visits):
        bag_offsets[bag + 1] += bag_offsets[bag]
    members = np.empty(bag_offsets[-1], np.int64)
    weights = np.ones(len(members), np.float32)
    for visit in range(visits):
        first_context, first_target = bag_offsets[visit], bag_offsets[visits + visit]
        targets = bag_offsets[visits + visit + 1] - first_target
        for at in range(targets):
            members[first_target + at], weights[first_target + at] = samples[visit, at], 1 / targets
        for at in range(bag_offsets[visit + 1] - first_context):
            members[first_context + at] = samples[visit, targets + at]
    for at in range(count):
        positions[items[at]] = -1
    return items[:count], masked[:masks], members, bag_offsets, weights


@kernel
def _transposed(
    members: Longs, offsets: Longs, weights: Floats, rows: int
) -> tuple[Longs, Longs, Floats]:
    # Shifted by one, so that filling leaves each row's start in its place.
    starts = np.zeros(rows + 2, np.int64)
    for member in members:
        starts[member + 2] += 1
    for row in range(rows):
        starts[row + 2] += starts[row + 1]
    bags, values = np.empty_like(members), np.empty_like(weights)
    for bag in range(len(offsets) - 1):
        for at in range(offsets[bag], offsets[bag + 1]):
            place = starts[members[at] + 1]
            bags[place], values[place] = bag, weights[at]
            starts[members[at] + 1] += 1
    return bags, starts[:-1], values
