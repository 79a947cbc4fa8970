"""What the checks of GPU paths share: a small graph, and comparing a result with the CPU's."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from graphmill.engines.graph import Graph

# A row of 1,024 arcs or more is summed by other code than a short one.
_VERTICES = 1100


class Mismatch(Exception):
    """The GPU gave another result than the CPU."""


def compare(what: str, gpu: ArrayLike, cpu: ArrayLike, rtol: float = 0.0) -> None:
    """With a tolerance, NaN equals NaN."""
    actual, expected = np.asarray(gpu), np.asarray(cpu)
    if actual.shape != expected.shape:
        raise Mismatch(f"{what}: the shape is {actual.shape}, and {expected.shape} on the CPU")
    close = np.isclose(actual, expected, rtol, rtol * 1e-3, True) if rtol else actual == expected
    if not close.all():
        raise Mismatch(f"{what}: {np.sum(~close)} of {close.size} values differ from the CPU's")


@cache
def sample_graph(directed: bool, vertices: int = _VERTICES) -> Graph:
    """Weighted, with a hub, rows of every length, an island and isolated vertices."""
    rng, main = np.random.default_rng(0), np.arange(1, vertices - 5)
    skewed = 1 + (len(main) * rng.random((2, 4 * vertices)) ** 3).astype(np.int64)
    src = np.r_[main, skewed[0], vertices - 3]
    dst = np.r_[np.full_like(main, 2), skewed[1], vertices - 2]
    return Graph.from_edges(vertices, src, dst, rng.integers(1, 9, len(src)), directed=directed)
