"""Score the parts that `approximate` built by the model's recipe."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.footprint import scoring_bytes
from graphmill.engines.gnn.parts import Floats, Indices
from graphmill.engines.gnn.records import PartScores, Scores
from graphmill.storage.models import Description, SavedModel
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.data.labels import read_labels
from graphmill.tasks.data.model_memory import described, part_size, require_room
from graphmill.tasks.data.predictions import Predictions
from graphmill.tasks.data.recipe import doubts
from graphmill.tasks.data.torch_pool import torch_pool
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.predict.evaluation import against_labels, model_classes
from graphmill.tasks.stages.predict.job import ScoringJob

# Multiplications. Below this, importing torch in each worker takes longer than the work.
_SMALL = 50_000_000_000
_SHOWN_CLASSES = 20


@explain_gpu_oom("predict")
def run(context: Context) -> Result:
    if context.plan.ranker:
        from graphmill.tasks.stages.predict import ranker

        return ranker.run(context, context.plan.ranker)
    loaded, model = context.graph, context.plan.model
    assert model is not None
    description, metrics = model.description, {"vertices": loaded.vertices}
    for warning in doubts(description, loaded):
        context.warn(warning)
    row_vertices = None
    if description.embedding_dim:
        row_vertices = _vertices_of(model.table("embedding_ids"), loaded.ids())
        metrics["new_vertices"] = new = metrics["vertices"] - int((row_vertices >= 0).sum())
        if new:
            context.warn(
                f"{new:,} of {metrics['vertices']:,} vertices are new to the model, and have an "
                "embedding of zeros"
            )
    scores, gpu = _score(context, model, row_vertices)
    given = loaded.read("labels") if "labels" in loaded.tables else pa.table({})
    predictions = Predictions(
        loaded,
        _classes(model),
        scores,
        dict(zip(given.column_names, given.columns, strict=True)),
        description.positive,
        description.sides,
        bool(description.features["given"]),
    )
    shown = predictions.write(context.draft) or [_class_sizes(description, scores.by_class)]
    if given.column_names:
        evaluation, tables = _evaluate(context, description, scores)
        metrics, shown = metrics | evaluation, shown + tables
    return Result(metrics | {"classes": len(scores.by_class)}, shown, "gpu" if gpu else "cpu")


def _score(
    context: Context, model: SavedModel, row_vertices: Indices | None
) -> tuple[Scores, bool]:
    parts, description = context.inputs["approximate"], model.description
    numbers = range(parts.metrics["parts"])
    # The embedding table is not spread out, so one worker takes all parts.
    pieces = [numbers] if row_vertices is not None else [range(n, n + 1) for n in numbers]
    work = (
        parts.metrics["rows"] * (parts.metrics["width"] + description.hidden) * description.hidden
    )
    pool, gpu = torch_pool(context, small=len(pieces) == 1 or work < _SMALL)
    job = ScoringJob(model, parts, row_vertices, gpu, pool.threads)
    _require_room(context, job, pieces, pool.workers)
    scores = Scores(len(description.classes), parts.metrics["vertices"])
    with context.timed("kernel"), context.progress("Scoring", len(numbers)) as advance:
        for piece, scored in pool.map(_score_parts, pieces, job):
            for part in scored:
                scores.add(part)
            advance(len(piece))
    if (vertex := scores.first_overflow()) is not None:
        raise InputError(
            f"{model.name}: gives vertex {context.graph.vertex_name(vertex)} scores that "
            "are not finite: features around it are far larger than in training, or the file is "
            "damaged"
        )
    return scores, gpu


def _require_room(context: Context, job: ScoringJob, pieces: Sequence[range], workers: int) -> None:
    shape, cache = job.architecture, job.model.description.embedding_cache
    needs = [
        scoring_bytes(shape, [part_size(job.parts, part) for part in piece], cache, job.gpu)
        for piece in pieces
    ]
    at_once = min(workers, len(pieces))
    change = "a lower --embedding-cache" if shape.embedding_dim > shape.hidden else "more --parts"
    fewer_workers = "use fewer --workers, or " if at_once > 1 else ""
    advice = f"{fewer_workers}train a smaller model or with {change}"
    require_room(context, f"predict: {described(shape)}", shape, needs, at_once, advice)


def _score_parts(numbers: Sequence[int], job: ScoringJob) -> list[PartScores]:
    """Only the worker imports torch."""
    from graphmill.tasks.stages.predict.scoring import score

    return score(numbers, job)


def _vertices_of(known: pa.Table, ours: pa.Table) -> Indices:
    """Ids are compared as text: one new name turns a whole column of integers into strings."""

    def keys(ids: pa.Table) -> pa.ChunkedArray:
        columns = [column.cast(pa.string()) for column in ids.columns]
        return pc.binary_join_element_wise(*columns, "")

    found: Indices = pc.index_in(keys(known), keys(ours)).fill_null(-1).to_numpy()
    return found


def _classes(model: SavedModel) -> pa.Array:
    if model.description.format > 1:
        return model.table("classes")["class"].combine_chunks()
    classes = pa.array(model.description.classes)
    with suppress(ValueError, pa.ArrowException):
        return classes.cast(pa.type_for_alias(model.description.label_type))
    return classes


def _class_sizes(description: Description, by_class: Floats) -> Table:
    sizes = np.bincount(by_class.argmax(axis=0), minlength=len(by_class))
    largest = np.argsort(-sizes, kind="stable")[:_SHOWN_CLASSES]
    rows = [(str(description.classes[at]), int(sizes[at])) for at in largest]
    note = f"The {len(rows)} largest of {len(sizes):,}." if len(rows) < len(sizes) else ""
    return Table("Predicted classes", ["class", "vertices"], rows, note)


def _evaluate(
    context: Context, description: Description, scores: Scores
) -> tuple[dict[str, Any], list[Table]]:
    """Against the graph's own labels, which play no part in the scores."""
    labelling = read_labels(context.graph, context.settings.seed)
    if description.positive is not None:
        return against_labels(context, description, labelling, scores.log_odds)
    truth, known = model_classes(labelling, description.classes), labelling.labels.classes >= 0
    return {"accuracy": np.mean(scores.by_class.argmax(axis=0)[known] == truth[known])}, []
