"""Clustering a part's outside neighbours by their features, which are streamed."""

from collections.abc import Iterator

import numpy as np

from graphmill.engines.gnn.csr import inverse_index
from graphmill.engines.gnn.kmeans import cluster
from graphmill.engines.gnn.parts import Floats, Indices, RowSource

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
        for indices, block in _select_rows(rows, drawn, vertices):
            sample[indices] = block
        basis = _principal_axes(sample, rng)
    sketch = np.empty((len(neighbours), basis.shape[1]), np.float32)
    for indices, block in _select_rows(rows, neighbours, vertices):
        sketch[indices] = block @ basis
    sketch -= sketch.mean(axis=0, dtype=np.float64)
    # k-means squares its points. Scaling by a power of two avoids overflow, and is exact.
    np.ldexp(sketch, -np.frexp(np.abs(sketch).max(initial=0))[1], out=sketch)
    return cluster(sketch, weights, count, rng)


def _select_rows(
    rows: RowSource, wanted: Indices, vertices: int
) -> Iterator[tuple[Indices, Floats]]:
    index_of = inverse_index(wanted, vertices)
    for block_vertices, block in rows.blocks():
        indices = index_of[block_vertices]
        yield indices[indices >= 0], block[indices >= 0]


def _principal_axes(sample: Floats, rng: np.random.Generator) -> Floats:
    """By subspace iteration: k-means needs the subspace, not the single axes."""
    sample = sample - sample.mean(axis=0)
    sample /= max(float(np.abs(sample).max()), 1e-30)
    axes = rng.standard_normal((sample.shape[1], SKETCH_WIDTH), np.float32)
    for _ in range(3):
        axes = np.asarray(np.linalg.qr(sample.T @ (sample @ axes))[0], np.float32)
    return axes
