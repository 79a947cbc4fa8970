"""Who has which item, and holding some of that out for validation.

Interactions are a users × items CSR matrix with sorted rows. An entry's value is its recency: 1 for
the user's latest item, 2 for the one before, and 1 throughout if there are no times.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix = sparse.csr_array
Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

# Enough to tell models apart, and on large data a small loss to training.
_VALIDATION_USERS = 4000
# With fewer, a choice would be mostly chance.
_LEAST_USERS = 20
_HELD_SHARE, _MOST_HELD = 0.2, 20


def interactions(
    users: NDArray[Any], items: NDArray[Any], shape: tuple[int, int], times: Any = None
) -> Matrix:
    """From pairs in any order. A repeated pair counts once, at its first time.

    Lists hold only items that are new to a user. By their last times, the latest items would be
    old favourites, and validation would tune the models to find those.
    """
    keys = users.astype(np.int64) * shape[1] + items
    if times is None:
        keys = np.unique(keys)
    else:
        order = np.lexsort((times, keys))
        firsts = order[np.diff(keys[order], prepend=-1) != 0]
        keys, times = keys[firsts], times[firsts]
    users, items = np.divmod(keys, max(shape[1], 1))
    offsets = np.searchsorted(users, np.arange(shape[0] + 1))
    recency = np.ones(len(keys), np.float32) if times is None else _recency(users, offsets, -times)
    return matrix_of(offsets, items, recency, shape[1])


def _recency(users: NDArray[Any], offsets: NDArray[Any], ages: NDArray[Any]) -> Floats:
    """One more than the number of the user's entries that have a smaller age."""
    order = np.lexsort((ages, users))
    starts_tie = np.ones(len(order), np.bool_)
    starts_tie[1:] = (np.diff(ages[order]) != 0) | (np.diff(users) != 0)
    first_of_tie = np.maximum.accumulate(np.where(starts_tie, np.arange(len(order)), 0))
    recency = np.empty(len(order), np.float32)
    recency[order] = first_of_tie - offsets[users] + 1
    return recency


def matrix_of(offsets: NDArray[Any], items: NDArray[Any], values: Floats, width: int) -> Matrix:
    """SciPy picks the narrowest type of index, so kernels are compiled for one type."""
    wide = np.int64 if len(items) >= 2**31 else np.int32
    arrays = values.astype(np.float32), items.astype(wide), offsets.astype(wide)
    return Matrix(arrays, shape=(len(offsets) - 1, width))


def users_of(matrix: Matrix) -> NDArray[np.int64]:
    """The row of each entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def item_counts(matrix: Matrix) -> NDArray[np.int64]:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def decayed(histories: Matrix, half_life: float | None) -> Matrix:
    """Recencies as weights, which halve with every `half_life` later items, down to a floor."""
    if half_life is None:
        weights = np.ones_like(histories.data)
    else:
        weights = 0.02 + 0.5 ** ((histories.data - 1) / np.float32(half_life))
    return Matrix((weights, histories.indices, histories.indptr), shape=histories.shape)


def half_lives(histories: Matrix) -> tuple[float | None, ...]:
    """Those worth trying. Without times there is nothing to decay."""
    return (None, 32, 8, 2) if (histories.data > 1).any() else (None,)


@dataclass(frozen=True)
class Holdout:
    train: Matrix
    users: NDArray[np.int64]
    held: Matrix
    """A row for each of `users`."""

    @property
    def histories(self) -> Matrix:
        return self.train[self.users]


def hold_out(matrix: Matrix, seed: int, *, neighbourhoods: bool = False) -> Holdout | None:
    """Hold out the latest fifth of the items of some users. Ties in time are broken at random.

    None means that there are too few interactions to spare any.

    With `neighbourhoods`, row v holds vertex v and its neighbours. A vertex then stays in its own
    row, and an edge that is held out leaves the rows of both its ends.
    """
    rng, rows = np.random.default_rng([seed, 0]), users_of(matrix)
    may_hold = matrix.indices != rows if neighbourhoods else np.ones(matrix.nnz, np.bool_)
    counts = np.bincount(rows[may_hold], minlength=matrix.shape[0])
    eligible = np.flatnonzero(counts > 1)
    # Both ends lose an edge, so only half as many vertices give some up.
    most = min(_VALIDATION_USERS, -(-len(eligible) // 2) if neighbourhoods else len(eligible))
    users = np.sort(rng.permutation(eligible)[:most])
    entries = np.flatnonzero(np.isin(rows, users) & may_hold)
    entries = entries[np.lexsort((rng.random(len(entries)), matrix.data[entries], rows[entries]))]
    place = np.arange(len(entries)) - np.searchsorted(rows[entries], rows[entries])
    quota = np.clip(np.round(counts * _HELD_SHARE), 1, _MOST_HELD)
    held = np.sort(entries[place < quota[rows[entries]]])
    kept = np.ones(matrix.nnz, np.bool_)
    kept[held] = False
    if neighbourhoods:
        width = np.int64(matrix.shape[1])
        kept &= ~np.isin(rows * width + matrix.indices, matrix.indices[held] * width + rows[held])
    train = interactions(rows[kept], matrix.indices[kept], matrix.shape, -matrix.data[kept])
    if len(users) < _LEAST_USERS or np.diff(train.indptr).max() < 2:
        return None
    pairs = np.searchsorted(users, rows[held]), matrix.indices[held]
    return Holdout(train, users, interactions(*pairs, (len(users), matrix.shape[1])))
