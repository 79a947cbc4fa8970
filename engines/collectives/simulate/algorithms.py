"""The well-known collectives, as schedules."""

from collections.abc import Sequence

import numpy as np

from graphmill.engines.collectives.arrays import Floats, Ints
from graphmill.engines.collectives.simulate.schedule import Schedule, ScheduleBuilder

NO_TRANSFER = np.array(-1)


def _equal_blocks(blocks: int) -> Floats:
    return np.arange(blocks + 1) / blocks


class _Rings:
    """One ring per row of `members`. Each member owns `width` blocks, starting at `first`."""

    def __init__(self, builder: ScheduleBuilder, members: Ints, first: Ints, width: int) -> None:
        self.builder, self.members, self.first, self.width = builder, members, first[:, None], width
        self._sent = np.full(members.shape, -1)

    def blocks(self, shift: int) -> Ints:
        size = self.members.shape[1]
        starts: Ints = self.first + (np.arange(size) + shift) % size * self.width
        return starts

    def phase(self, add: bool, ready: Sequence[Ints]) -> Ints:
        """Reduce-scatter into `blocks(1)` if `add`, else all-gather. Returns the last arrivals."""
        next_members, arrived = np.roll(self.members, -1, axis=1), NO_TRANSFER
        for step in range(self.members.shape[1] - 1):
            first = self.blocks(-step if add else 1 - step)
            sent = self.builder.send(self.members, next_members, first, self.width, add)
            # Each reduce step reads the sender's own data. All-gather only does in its first step.
            self.builder.needs(sent, arrived, *(ready if add or not step else ()))
            self.builder.follows(sent, self._sent)
            self._sent, arrived = sent, np.roll(sent, 1, axis=1)
        return arrived

    def allreduce(self, ready: Ints) -> Ints:
        return self.phase(False, [self.phase(True, [ready]), ready])


def ring(orders: Ints) -> Schedule:
    """A ring for each row of ranks, each with an equal share."""
    builder, (rings, ranks) = ScheduleBuilder(), orders.shape
    _Rings(builder, orders, np.arange(rings) * ranks, 1).allreduce(NO_TRANSFER)
    return builder.schedule(_equal_blocks(rings * ranks))


def _halve_and_double(
    builder: ScheduleBuilder, members: Ints, first: Ints, ready: list[Ints]
) -> list[Ints]:
    """Recursive halving-doubling within each row of `members`, whose length is a power of two."""
    size = members.shape[1]
    position = np.arange(size)
    # Neighbours exchange the largest halves, since they are the likeliest to be near.
    strides = [1 << bit for bit in range(size.bit_length() - 1)]
    offset = np.zeros(size, np.int64)
    for add, stride in [(True, s) for s in strides] + [(False, s) for s in strides[::-1]]:
        width, partner = size // (2 * stride), position ^ stride
        upper = np.where(position & stride, width, 0)
        start = offset + width - upper if add else offset
        sent = builder.send(members, members[:, partner], first[:, None] + start, width, add)
        builder.needs(sent, *ready)
        offset, ready = offset + upper if add else offset - upper, [sent[:, partner], sent]
    return ready


def halving_doubling(ranks: int) -> Schedule:
    """Ranks beyond a power of two hand their buffer to a partner, and get the result back."""
    builder, pow2 = ScheduleBuilder(), 1 << (ranks.bit_length() - 1)
    extra = np.arange(pow2, ranks)
    folded = np.full(pow2, -1)
    folded[: len(extra)] = builder.send(extra, extra - pow2, 0, pow2, add=True)
    done = _halve_and_double(builder, np.arange(pow2)[None], np.zeros(1, np.int64), [folded])
    back = builder.send(extra - pow2, extra, 0, pow2, add=False)
    builder.needs(back, *(each[0, : len(extra)] for each in done))
    return builder.schedule(_equal_blocks(pow2))


def hierarchical(local: Ints, hosts: int) -> Schedule:
    """Reduce-scatter round the `local` rings of each host, allreduce across, and all-gather."""
    builder, (rings, size) = ScheduleBuilder(), local.shape
    members = local + size * np.arange(hosts)[:, None, None]
    starts = np.tile(np.arange(rings) * size * hosts, hosts)
    inside = _Rings(builder, members.reshape(-1, size), starts, hosts)
    scattered = inside.phase(True, [NO_TRANSFER]).reshape(hosts, -1).T
    peers, first = members.reshape(hosts, -1).T, inside.blocks(1)[:rings].ravel()
    if hosts & (hosts - 1):
        done = [_Rings(builder, peers, first, 1).allreduce(scattered)]
    else:
        done = _halve_and_double(builder, peers, first, [scattered])
    inside.phase(False, [each.T.reshape(-1, size) for each in done])
    return builder.schedule(_equal_blocks(rings * size * hosts))


def trees(parents: Sequence[Ints], shares: Sequence[float], chunks: int) -> Schedule:
    """Reduce each tree's share up it and broadcast it down, in a pipeline of chunks.

    A tree gives each node's parent, and a negative number for its root and for outsiders.
    """
    builder = ScheduleBuilder()
    for number, parent in enumerate(parents):
        children = np.flatnonzero(parent >= 0)
        above, blocks = parent[children], number * chunks + np.arange(chunks)[:, None]
        up = builder.send(children, above, blocks, 1, add=True)
        down = builder.send(above, children, blocks, 1, add=False)
        builder.follows(up[1:], up[:-1])
        builder.follows(down[1:], down[:-1])
        inner, top = parent[above] >= 0, np.flatnonzero(parent[above] < 0)
        upper = np.searchsorted(children, above[inner])
        builder.needs(up[:, upper], up[:, inner])
        builder.needs(down[:, inner], down[:, upper])
        # An empty transfer at the root is a barrier, which saves a dependency per pair of children.
        summed = builder.send(above[top[0]], above[top[0]], blocks, 0, add=True)
        builder.needs(summed, up[:, top])
        builder.needs(down[:, top], summed)
    bounds = np.append(0, np.cumsum(np.repeat(shares, chunks)))
    return builder.schedule(bounds / bounds[-1], shared_by_size=True)


def double_binary_tree(ranks: int, chunks: int) -> Schedule:
    """Two binary trees with half the message each; a rank inside one is a leaf of the other."""
    first, second = np.full(ranks, -1), np.full(ranks, -1)
    root = 1 << (ranks.bit_length() - 1)
    for position in range(1, ranks + 1):
        # Numbered in order from 1, a node's height is its lowest set bit.
        parent = position
        while position != root and (parent == position or parent > ranks):
            bit = parent & -parent
            parent = (parent ^ bit) | (bit << 1)
        if position != root:
            first[position - 1], second[position % ranks] = parent - 1, parent % ranks
    return trees([first, second], [0.5, 0.5], chunks)


def all_to_all(ranks: int, pairwise: bool) -> Schedule:
    """Block j of rank i lands in block `ranks + i` of rank j: all at once, or round by round."""
    builder, source = ScheduleBuilder(), np.arange(ranks)
    target = (source + source[:, None]) % ranks
    sent = builder.send(source, target, target, 1, add=False, into=ranks + source)
    if pairwise:
        received = np.take_along_axis(sent, (source - source[:, None]) % ranks, axis=1)
        builder.needs(sent[1:], sent[:-1], received[:-1])
    return builder.schedule(np.arange(2 * ranks + 1) / ranks)
