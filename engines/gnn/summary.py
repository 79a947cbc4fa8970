"""Clustering a part's outside neighbours by their features, which are streamed."""

import numpy as np

from graphmill.engines.gnn.csr import inverse_index
from graphmill.engines.gnn.kmeans import cluster
from graphmill.engines.gnn.parts import Floats, Indices, RowSource

SKETCH_WIDTH = 32
_SAMPLE = 2048


def group_neighbours(
    rows: RowSource, weights: Floats, count: int, rng: np.random.Generator
) -> Indices:
    """Each neighbour's cluster, by weighted k-means on the rows' leading principal components."""
    neighbours = len(weights)
    if count >= neighbours:
        return np.arange(neighbours, dtype=np.int32)
    basis = np.eye(min(rows.width, SKETCH_WIDTH), dtype=np.float32)
    if rows.width > SKETCH_WIDTH:
        drawn = rng.choice(neighbours, min(_SAMPLE, neighbours), replace=False)
        sample = np.empty((len(drawn), rows.width), np.float32)
        index_of = inverse_index(drawn, neighbours)
        for numbers, block in rows.blocks():
            indices = index_of[numbers]
            sample[indices[indices >= 0]] = block[indices >= 0]
        basis = _principal_axes(sample, rng)
    sketch = np.empty((neighbours, basis.shape[1]), np.float32)
    for numbers, block in rows.blocks():
        sketch[numbers] = block @ basis
    sketch -= sketch.mean(axis=0, dtype=np.float64)
    # k-means squares its points. Scaling by a power of two avoids overflow, and is exact.
    np.ldexp(sketch, -np.frexp(np.abs(sketch).max(initial=0))[1], out=sketch)
    return cluster(sketch, weights, count, rng)


def _principal_axes(sample: Floats, rng: np.random.Generator) -> Floats:
    """By subspace iteration: k-means needs the subspace, not the single axes."""
    sample = sample - sample.mean(axis=0)
    sample /= max(float(np.abs(sample).max()), 1e-30)
    axes = rng.standard_normal((sample.shape[1], SKETCH_WIDTH), np.float32)
    for _ in range(3):
        axes = np.asarray(np.linalg.qr(sample.T @ (sample @ axes))[0], np.float32)
    return axes
