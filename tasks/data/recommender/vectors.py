"""The `embeddings` table: a vector of unit length for every vertex, in index order."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphmill.engines.recommending.embedding import EmbeddingModel, EmbeddingWeights
from graphmill.engines.recommending.interactions import Floats, Matrix, item_counts
from graphmill.tasks.data.part_files import FLOAT_OPTIONS, block_rows, list_column
from graphmill.tasks.data.recommender.rows import StoredRows
from graphmill.tasks.runtime.context import Context


def write_vectors(
    context: Context, matrix: Matrix, rows: StoredRows, weights: EmbeddingWeights
) -> None:
    graph, size, first = context.graph, block_rows(rows.dim), 0
    ids = graph.ids()
    schema = ids.schema.append(pa.field("embedding", pa.list_(pa.float32(), rows.dim)))
    with (
        context.progress("Writing vectors", graph.vertices) as advance,
        context.draft.writer("embeddings", schema, **FLOAT_OPTIONS) as writer,
    ):
        for vectors in _vectors(context, matrix, rows, weights):
            own = ids.slice(first, len(vectors))
            writer.write_table(own.append_column("embedding", list_column(vectors)), size)
            first += len(vectors)
            advance(len(vectors))


def _vectors(
    context: Context, matrix: Matrix, rows: StoredRows, weights: EmbeddingWeights
) -> Iterator[Floats]:
    """Users' vectors and then items' rows, or in a graph without sides each neighbourhood's.

    A vertex without edges has learnt nothing, and gets zeros.
    """
    room, counts = context.cluster.room("torch", driver=True), item_counts(matrix)
    model = EmbeddingModel(rows.passes(room), rows.dim, counts, weights)
    step, least = max(1, room // (16 * rows.dim)), 1 if context.graph.bipartite else 2
    for first in range(0, matrix.shape[0], step):
        histories = matrix[first : first + step]
        vectors = model.user_vectors(histories)
        vectors[np.diff(histories.indptr) < least] = 0
        yield vectors
    if context.graph.bipartite:
        yield from (block for _, block in rows.blocks())
