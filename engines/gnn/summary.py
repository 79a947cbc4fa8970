"""Grouping a part's outside neighbours by their rows, without holding the rows."""

from collections.abc import Iterator

import numpy as np

from graphmill.engines.gnn.kmeans import cluster
from graphmill.engines.gnn.parts import Floats, Indices, RowSource, positions

SKETCH_WIDTH = 32
_SAMPLE = 2048


def group_neighbours(
    rows: RowSource,
    neighbours: Indices,
    weights: Floats,
    vertices: int,
    count: int,
    rng: np.random.Generator,
) -> Indices:
    """Each neighbour's cluster, by weighted k-means on the rows' leading principal components."""
    if count >= len(neighbours):
        return np.arange(len(neighbours), dtype=np.int32)
    basis = np.eye(min(rows.width, SKETCH_WIDTH), dtype=np.float32)
    if rows.width > SKETCH_WIDTH:
        drawn = rng.choice(neighbours, min(_SAMPLE, len(neighbours)), replace=False)
        sample = np.empty((len(drawn), rows.width), np.float32)
        for places, block in _picked(rows, drawn, vertices):
            sample[places] = block
        basis = _principal_axes(sample, rng)
    sketch = np.empty((len(neighbours), basis.shape[1]), np.float32)
    for places, block in _picked(rows, neighbours, vertices):
        sketch[places] = block @ basis
    sketch -= sketch.mean(axis=0, dtype=np.float64)
    # k-means squares its points. A power of two keeps that finite, and changes no rounding.
    np.ldexp(sketch, -np.frexp(np.abs(sketch).max(initial=0))[1], out=sketch)
    return cluster(sketch, weights, count, rng)


def _picked(rows: RowSource, wanted: Indices, vertices: int) -> Iterator[tuple[Indices, Floats]]:
    place = positions(wanted, vertices)
    for held, block in rows.blocks():
        places = place[held]
        yield places[places >= 0], block[places >= 0]


def _principal_axes(sample: Floats, rng: np.random.Generator) -> Floats:
    """By subspace iteration: k-means needs the subspace, not the single axes."""
    sample = sample - sample.mean(axis=0)
    sample /= max(float(np.abs(sample).max()), 1e-30)
    axes = rng.standard_normal((sample.shape[1], SKETCH_WIDTH), np.float32)
    for _ in range(3):
        axes = np.asarray(np.linalg.qr(sample.T @ (sample @ axes))[0], np.float32)
    return axes
