"""Writing a recommender to its file, and reading it back."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from graphmill.engines.recommending.embedding import EmbeddingWeights
from graphmill.engines.recommending.graph_filter import FilterWeights
from graphmill.engines.recommending.interactions import Matrix, item_counts, matrix_of
from graphmill.engines.recommending.models import embedding_maker, filter_maker
from graphmill.engines.recommending.recommender import Recommender
from graphmill.storage.models import RecommenderDescription, SavedRecommender, write_file
from graphmill.tasks.data import MODEL_FILE
from graphmill.tasks.data.recommender.edges import side_ids
from graphmill.tasks.data.recommender.rows import StoredRows
from graphmill.tasks.runtime.context import Context

if TYPE_CHECKING:
    from graphmill.engines.cuda import Device


def save(
    context: Context, description: RecommenderDescription, matrix: Matrix, rows: StoredRows | None
) -> SavedRecommender:
    tensors = {
        "offsets": matrix.indptr,
        "interactions": matrix.indices,
        "recency": matrix.data,
        "item_counts": item_counts(matrix),
    }
    users, items = (pa.table({"id": side_ids(context.graph, side)}) for side in ("src", "dst"))
    table = ([rows.count, rows.dim], (block for _, block in rows.blocks())) if rows else None
    file = context.draft.folder / MODEL_FILE
    with file.open("wb") as sink:
        write_file(sink, description, tensors, {"users": users, "items": items}, table)
    return SavedRecommender(MODEL_FILE, file, description)


def saved_interactions(saved: SavedRecommender) -> Matrix:
    offsets, items, recency = map(saved.tensor, ("offsets", "interactions", "recency"))
    return matrix_of(offsets, items, recency, len(saved.tensor("item_counts")))


def saved_rows(saved: SavedRecommender, items: int) -> StoredRows | None:
    if saved.description.embedding is None:
        return None
    return StoredRows((saved.file,), items, saved.description.embedding_dim, saved.table_offset())


def read_recommender(saved: SavedRecommender, room: int, device: "Device | None") -> Recommender:
    description, counts = saved.description, saved.tensor("item_counts")
    model = Recommender(counts, filter_share=description.filter_share)
    if description.filter:
        matrix, weights = saved_interactions(saved), FilterWeights(**description.filter)
        model = replace(model, graph_filter=filter_maker(matrix, device)(weights))
    if description.embedding and (rows := saved_rows(saved, len(counts))):
        make_model = embedding_maker(rows.passes(room), rows.dim, counts, device)
        model = replace(model, embedding=make_model(EmbeddingWeights(**description.embedding)))
    return model
