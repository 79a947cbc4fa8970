"""Listing matches, one bounded block at a time."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphmill.engines.mining.cpu.cliques import CliqueSearch
from graphmill.engines.mining.cpu.runners import Roots, plan_search
from graphmill.engines.mining.directions import ANY
from graphmill.engines.mining.formulas import PatternCompiler
from graphmill.engines.mining.pattern import MAX_VERTICES, Pattern
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.stopping import raise_if_stopped

if TYPE_CHECKING:
    from graphmill.engines.mining.cuda.runners import DeviceGraph

Block = NDArray[np.uint32]

BLOCK_ITEMS = 1 << 20
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


@dataclass(frozen=True)
class ListingPlan:
    """How to list a pattern. Cliques and stars too large for a plan have none."""

    pattern: Pattern
    plan: SearchPlan | None
    order: tuple[int, ...]  # the pattern vertex in each column that the search writes
    others: tuple["ListingPlan", ...] = ()  # around some vertices: the searches of further orbits


def plan_listing(
    graph: RankedGraph, pattern: Pattern, *, induced: bool = False, gpu: bool = False
) -> ListingPlan:
    if pattern.size <= MAX_VERTICES or graph.around:
        first, *others = PatternCompiler(graph, gpu=gpu).listing(pattern, induced=induced)
        return ListingPlan(pattern, *first, tuple(ListingPlan(pattern, *rest) for rest in others))
    hubs_first = sorted(range(pattern.size), key=lambda vertex: -len(pattern.neighbours[vertex]))
    return ListingPlan(pattern, None, tuple(hubs_first))


def list_matches(
    listing: ListingPlan,
    graph: RankedGraph,
    roots: Roots,
    write: Callable[[Block], object],
    *,
    limit: int | None = None,
    device: "DeviceGraph | None" = None,
    block_items: int = BLOCK_ITEMS,
) -> int:
    """Pass `write` the matches from these roots, and return their number.

    A row holds the graph's own vertex numbers, in the pattern's vertex order.
    """
    size, columns, listed = listing.pattern.size, np.argsort(listing.order), 0
    rows = max(block_items // size, 1)
    rows = rows if limit is None else min(rows, limit)

    def sink(block: Block) -> bool:
        nonlocal listed
        raise_if_stopped()
        block = block[: None if limit is None else limit - listed]
        if len(block):
            write(graph.order[block[:, columns]])
            listed += len(block)
        return listed == limit

    if listing.plan and device:
        device.list(listing.plan, roots, rows, sink)
    elif listing.plan:
        stream(plan_search(listing.plan, graph), roots, rows, size, sink)
    elif listing.pattern.is_clique:
        stream(CliqueSearch(graph, size).list, roots, rows, size, sink)
    else:
        direction = listing.pattern.fan_direction or ANY
        stars = (
            (root, *leaves)
            for root in roots.tolist()
            for leaves in combinations(graph.row(root, direction).tolist(), size - 1)
        )
        while (block := list(islice(stars, rows))) and not sink(np.array(block, np.uint32)):
            pass
    for other in listing.others:
        if listed != limit:
            left = None if limit is None else limit - listed
            listed += list_matches(
                other, graph, roots, write, limit=left, device=device, block_items=block_items
            )
    return listed


def stream(
    search: Callable[..., object],
    roots: Roots,
    rows: int,
    size: int,
    sink: Callable[[NDArray[Any]], bool],
    dtype: DTypeLike = np.uint32,
) -> None:
    """Run a kernel that calls back whenever its buffer is full, so it never has to be resumed.

    `sink` takes matches, a row each, and says whether to stop.
    """
    buffer = np.empty(rows * size, dtype)
    failures: list[BaseException] = []

    def flush(filled: int) -> bool:
        try:
            return sink(buffer[:filled].reshape(-1, size))
        except BaseException as failure:  # it cannot propagate through the kernel
            failures.append(failure)
            return True

    callback = _CALLBACK(flush)
    search(roots, buffer, ctypes.cast(callback, ctypes.c_void_p).value)
    if failures:
        raise failures[0]
