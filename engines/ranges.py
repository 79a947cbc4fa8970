"""Vertices cut into ranges, and whole-graph operations on arrays that are held a range each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import kernel

# A vertex's place in its block takes 16 bits, and two blocks' values fit a core's own cache.
MAX_BLOCK_BITS = 16
_BLOCKS_PER_RANGE = 16


@dataclass(frozen=True)
class VertexRanges:
    """Consecutive ranges of `width` vertices, each made of whole blocks of `2**block_bits`."""

    vertices: int
    width: int
    block_bits: int

    @classmethod
    def split(cls, vertices: int, count: int) -> "VertexRanges":
        """At most `count` ranges."""
        width = max(-(-vertices // count), 1)
        bits = min(max(width // _BLOCKS_PER_RANGE, 1).bit_length() - 1, MAX_BLOCK_BITS)
        return cls(vertices, -(-width >> bits) << bits, bits)

    def __len__(self) -> int:
        return max(-(-self.vertices // self.width), 1)

    def __getitem__(self, number: int) -> range:
        return range(number * self.width, min((number + 1) * self.width, self.vertices))

    def __iter__(self) -> Iterator[range]:
        return (self[number] for number in range(len(self)))

    @property
    def blocks(self) -> int:
        """How many blocks a range has."""
        return self.width >> self.block_bits

    def blocks_with(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """For each block of a range, whether any of its vertices is chosen."""
        found = np.zeros(self.blocks, np.bool_)
        starts = np.arange(0, len(chosen), 1 << self.block_bits)
        found[: len(starts)] = np.logical_or.reduceat(chosen, starts)
        return found


class Histogram(NamedTuple):
    """Distinct keys in ascending order, and how often each occurs."""

    keys: NDArray[np.int64]
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, keys: NDArray[Any]) -> "Histogram":
        distinct, counts = np.unique(keys, return_counts=True)
        return cls(distinct.astype(np.int64), counts)

    @classmethod
    def merged(cls, parts: Sequence["Histogram"]) -> "Histogram":
        keys = np.unique(np.concatenate([part.keys for part in parts]))
        counts = np.zeros(len(keys), np.int64)
        for part in parts:
            counts[np.searchsorted(keys, part.keys)] += part.counts
        return cls(keys, counts)


def sorted_shifts(parts: Sequence[Histogram]) -> list[NDArray[np.int64]]:
    """For each range and each of its keys, how many items of other ranges sort before them."""
    whole = Histogram.merged(parts)
    free, shifts = np.cumsum(whole.counts) - whole.counts, []
    for part in parts:
        places = np.searchsorted(whole.keys, part.keys)
        shifts.append(free[places] - (np.cumsum(part.counts) - part.counts))
        free[places] += part.counts
    return shifts


def sorted_places(keys: NDArray[Any], shifts: NDArray[np.int64]) -> NDArray[np.uint32]:
    """The place of each item of one range in a stable sort of all ranges by key."""
    ascending = np.repeat(shifts.astype(np.uint32), Histogram.of(keys).counts)
    ascending += np.arange(len(keys), dtype=np.uint32)
    places = np.empty_like(ascending)
    places[np.argsort(keys, kind="stable")] = ascending
    return places


@kernel
def look_up(
    vertices: NDArray[np.uint32], first: int, window: NDArray[Any], out: NDArray[Any]
) -> None:
    """Copy out the values of those vertices that lie in a window, which starts at `first`."""
    for i in range(len(vertices)):
        place = np.uint64(vertices[i] - first)
        if place < np.uint64(len(window)):
            out[i] = window[place]


def highest(values: NDArray[Any], count: int) -> NDArray[np.int64]:
    """The places of the highest values, in falling order. Of equal values the first are taken."""
    if not len(values):
        return np.empty(0, np.int64)
    last = max(len(values) - count, 0)
    bar = np.partition(values, last)[last]
    best = np.r_[np.flatnonzero(values > bar), np.flatnonzero(values == bar)[:count]]
    found: NDArray[np.int64] = best[np.argsort(-values[best], kind="stable")[:count]]
    return found


def merge_descending(
    read: Callable[[int, int, int], NDArray[Any]], lengths: Sequence[int], window: int
) -> Iterator[NDArray[Any]]:
    """Merge descending runs, with `window` items of each in memory.

    `read(run, start, stop)` gives some items of a run.
    """
    taken = [0] * len(lengths)
    while runs := [run for run, length in enumerate(lengths) if taken[run] < length]:
        heads = [read(run, taken[run], min(taken[run] + window, lengths[run])) for run in runs]
        # No unread item is above this.
        bar = max(head[-1] for head in heads)
        heads = [head[: np.count_nonzero(head >= bar)] for head in heads]
        for run, head in zip(runs, heads, strict=True):
            taken[run] += len(head)
        yield np.sort(np.concatenate(heads))[::-1]
