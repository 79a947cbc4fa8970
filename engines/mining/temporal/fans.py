"""Fans by formula: the sets of K events at one vertex, within a window, with distinct far ends.

A window slides over the centre's events. If it holds m events of each far end, the coefficient of
z^j in the product of all (1 + m z) counts its sets of j events with distinct far ends. Dividing by
one factor takes K steps and leaves the sets that the next event of that far end completes.

Only sums and products are used, so the kernel may work modulo any number. Counts past 2^64 are put
together from several remainders.
"""

from dataclasses import dataclass
from math import gcd, lgamma, log

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from graphmill.engines.mining.cpu.intrinsics import Pointer, bare_kernel, is_set, pointer, step
from graphmill.engines.mining.cpu.runners import Roots
from graphmill.engines.mining.temporal.events import NO_LABEL, EventGraph, Rows
from graphmill.engines.mining.terms import EventTerm
from graphmill.engines.stopping import Flag, Stopped, call_stoppable

_NO_COUNTS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Fans(EventTerm):
    """Its value is its matches, times their vertices if it counts for each vertex."""

    events: int
    kind: Rows
    window: int
    centre_label: int = NO_LABEL
    far_label: int = NO_LABEL

    @property
    def size(self) -> int:
        return self.events + 1

    @property
    def rows(self) -> set[Rows]:
        return {self.kind}


class FanCounter:
    """Its buffers serve one thread."""

    def __init__(self, term: Fans, graph: EventGraph) -> None:
        self._term, self._graph = term, graph
        self._held = np.zeros(graph.vertices, np.int32)

    def count(self, roots: Roots, ceiling: int, counts: NDArray[np.int64], sign: int = 1) -> int:
        """The fans at these centres whose far ends rank below `ceiling`.

        `counts`, unless it is empty, gains `sign` for each fan that holds a vertex.
        """
        term, graph = self._term, self._graph
        if term.centre_label != NO_LABEL:
            roots = roots[graph.labels[roots] == term.centre_label]
        offsets = graph.offsets_of(term.kind)
        roots = roots[offsets[roots + 1] - offsets[roots] >= term.events]
        totals, widest = self._remainders(roots, ceiling, 0, counts, sign)
        # Each event completes at most one fan for each choice of the others from its window.
        choices = (term.events - 1) * np.log(np.maximum(widest, 1)) - lgamma(term.events)
        bits = (np.log(offsets[roots + 1] - offsets[roots]) + choices) / log(2)
        is_large = bits >= 63
        if not is_large.any():
            return _exact_sum(totals)

        large, modulus, candidate = roots[is_large], 2**64, 2**32 - 1
        total = _exact_sum(totals[is_large]) % modulus
        while modulus.bit_length() < bits.max() + len(large).bit_length() + 2:
            if gcd(modulus, candidate) == 1:
                remainder = _exact_sum(self._remainders(large, ceiling, candidate)[0])
                total += modulus * ((remainder - total) * pow(modulus, -1, candidate) % candidate)
                modulus *= candidate
            candidate -= 2
        return total + _exact_sum(totals[~is_large])

    def _remainders(
        self,
        roots: Roots,
        ceiling: int,
        modulus: int,
        counts: NDArray[np.int64] = _NO_COUNTS,
        sign: int = 1,
    ) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        """Each centre's fans, and the most events in any of its windows. Modulus 0 is 2^64."""
        term, graph = self._term, self._graph
        totals, widest = np.zeros(len(roots), uint64), np.zeros(len(roots), np.int64)
        lists = graph.offsets_of(term.kind), graph.times, graph.ends, graph.labels
        chosen = term.far_label, ceiling, term.window, uint64(modulus), uint64(sign % 2**64)
        buffers = self._held, np.zeros((3, term.events), uint64), counts.view(uint64)
        try:
            call_stoppable(_count_fans, roots, *lists, *chosen, *buffers, totals, widest)
        except Stopped:
            # It may have stopped halfway through a list, and a worker reuses it on resuming.
            self._held[:] = 0
            raise
        return totals, widest


def _exact_sum(values: NDArray[np.uint64]) -> int:
    return (int((values >> uint64(32)).sum()) << 32) + int((values & uint64(2**32 - 1)).sum())


@step
def _reduced(value: uint64, modulus: uint64) -> uint64:
    return value % modulus if modulus else value


@step
def _divide(product: Pointer, held: int, quotient: Pointer, terms: int, modulus: uint64) -> None:
    """The product without its factor 1 + held z."""
    quotient[0] = product[0]
    for power in range(1, terms):
        value = product[power] + (modulus - uint64(held)) * quotient[power - 1]
        quotient[power] = _reduced(value, modulus)


@step
def _share(sums: Pointer, held: int, terms: int) -> uint64:
    """The fans so far that would hold a far end, had each window held that many of its events.

    `sums` adds up the quotients of all events so far. The share is linear in it, so a far end gets
    the difference between two shares for each stretch in which its number of events stands still.
    """
    coefficient = uint64(0)
    for power in range(terms - 1):
        coefficient = sums[power] - uint64(held) * coefficient
    return uint64(held) * coefficient


@bare_kernel
def _count_fans(
    roots: Roots,
    offsets: NDArray[np.int64],
    times_: NDArray[np.int64],
    ends_: NDArray[np.int32],
    labels: NDArray[np.int32],
    far_label: int,
    ceiling: int,
    window: int,
    modulus: uint64,
    sign: uint64,
    held_: NDArray[np.int32],
    polynomials: NDArray[np.uint64],
    counts_: NDArray[np.uint64],
    totals: NDArray[np.uint64],
    widest: NDArray[np.int64],
    stop: Flag,
) -> None:
    times, ends, held, counts = pointer(times_), pointer(ends_), pointer(held_), pointer(counts_)
    product, quotient = pointer(polynomials[0]), pointer(polynomials[1])
    sums, terms, per_vertex = pointer(polynomials[2]), polynomials.shape[1], len(counts_) > 0
    product[0] = 1
    for place, root in enumerate(roots):
        first = event = offsets[root]
        end, total, most = offsets[root + 1], uint64(0), 0
        while first < end and not is_set(stop):
            arrives = event < end and times[event] - times[first] <= window
            far = ends[event if arrives else first]
            event, first = event + arrives, first + (not arrives)
            if far >= ceiling or (far_label >= 0 and labels[far] != far_label):
                continue
            before = held[far]
            after = held[far] = before + 1 if arrives else before - 1
            _divide(product, before, quotient, terms, modulus)
            change = uint64(1) if arrives else modulus - uint64(1)
            for power in range(1, terms):
                product[power] = _reduced(product[power] + change * quotient[power - 1], modulus)
            found = quotient[terms - 1] if arrives else uint64(0)
            total, most = total + found, max(most, event - first)
            if per_vertex:
                gained = _share(sums, before, terms) + found
                for power in range(terms - 1 if arrives else 0):
                    sums[power] += quotient[power]
                counts[far] += sign * (gained - _share(sums, after, terms))
        totals[place], widest[place] = total, most
        if per_vertex:
            counts[root] += sign * total
