"""Cutting rows into runs, and joining blocks of rows into blocks of one size."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


def even_cuts(ends: NDArray[np.int64], count: int) -> list[int]:
    """The bounds of at most `count` runs of about equal cost, given the rows' cumulative costs."""
    cuts = np.searchsorted(ends, np.arange(1, count) * (int(ends[-1]) / max(count, 1)), "right")
    return sorted({0, *cuts.tolist(), len(ends)})


def runs(ends: NDArray[np.int64], size: int) -> list[range]:
    """Consecutive runs of rows that cost about `size` each, given the cumulative costs."""
    if not len(ends):
        return []
    bounds = even_cuts(ends, -(-int(ends[-1]) // size))
    return [range(start, stop) for start, stop in pairwise(bounds)]


def equal_blocks(blocks: Iterable[NDArray[Any]], size: int) -> Iterator[NDArray[Any]]:
    """The same rows, `size` at a time, so that rounding does not depend on how they came."""
    waiting: list[NDArray[Any]] = []
    missing = size
    for block in blocks:
        start = 0
        while len(block) - start >= missing:
            last = block[start : start + missing]
            yield np.concatenate([*waiting, last]) if waiting else last
            waiting, start, missing = [], start + missing, size
        if start < len(block):
            waiting.append(block[start:])
            missing -= len(block) - start
    if waiting:
        yield np.concatenate(waiting)
