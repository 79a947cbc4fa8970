"""Score the parts that `approximate` built by the model's recipe."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import scoring_bytes, scoring_peak, weight_copies
from graphmill.engines.gnn.parts import Indices
from graphmill.storage.models import Description, SavedModel
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.gangs import run_ranks
from graphmill.tasks.data.labels import Labelling, given_columns, read_labels
from graphmill.tasks.data.model_memory import choose_streaming, part_size, require_room
from graphmill.tasks.data.part_streams import Streaming, has_cut
from graphmill.tasks.data.recipe import doubts
from graphmill.tasks.data.score_files import Counts, ScoreFiles, StoredScores
from graphmill.tasks.data.sliced_predictions import SlicedPredictions
from graphmill.tasks.data.torch_pool import torch_pool
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.predict.evaluation import against_labels, class_places
from graphmill.tasks.stages.predict.job import ScoringJob

# Multiplications. Below this, importing torch in each worker takes longer than the work.
_SMALL = 50_000_000_000
_SHOWN_CLASSES = 20


@explain_gpu_oom("predict")
def run(context: Context) -> Result:
    if context.plan.recommender:
        from graphmill.tasks.data.recommender.predict import serve_saved

        return serve_saved(context, context.plan.recommender)
    if context.plan.ranker:
        from graphmill.tasks.stages.predict import ranker

        return ranker.run(context, context.plan.ranker)
    loaded, model = context.graph, context.plan.model
    assert model is not None
    description = model.description
    metrics: dict[str, Any] = {"vertices": loaded.vertices}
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
    labelling = read_labels(loaded, context.settings.seed) if "labels" in loaded.tables else None
    sizes, accuracy = _tally(context, model, scores, labelling)
    predictions = SlicedPredictions(
        loaded,
        _classes(model),
        scores,
        partial(given_columns, loaded),
        description.positive,
        description.sides,
        bool(description.features["given"]),
    )
    shown = predictions.write(context.draft) or [_class_sizes(description, sizes)]
    if labelling and description.positive is not None:
        evaluation, tables = against_labels(context, description, labelling, scores)
        metrics, shown = metrics | evaluation, shown + tables
    elif labelling:
        metrics["accuracy"] = accuracy
    return Result(metrics | {"classes": len(sizes)}, shown, "gpu" if gpu else "cpu")


def _score(
    context: Context, model: SavedModel, row_vertices: Indices | None
) -> tuple[StoredScores, bool]:
    parts, description = context.inputs["approximate"], model.description
    chosen = description.model_dump(include={"model", "hidden", "layers", "embedding_dim"})
    shape = Architecture(inputs=parts.metrics["width"], classes=len(description.classes), **chosen)
    count, files = parts.metrics["parts"], ScoreFiles.of(context, shape.classes)
    work = parts.metrics["rows"] * (shape.inputs + shape.hidden) * shape.hidden
    # The embedding table is not spread out, so one worker takes all parts.
    alone = count == 1 or row_vertices is not None
    pool, gpu = torch_pool(context, small=alone or work < _SMALL)
    shares = 1 if alone else min(pool.workers, count) if has_cut(parts) else count
    pieces = [range(first, count, shares) for first in range(shares)]
    streaming = _plan_memory(context, shape, description, pieces, pool.workers, gpu)
    job = ScoringJob(model, parts, row_vertices, gpu, pool.threads, shape, files, streaming)
    jobs = [replace(job, numbers=piece) for piece in pieces]
    counts: dict[int, Counts] = {}
    with context.timed("kernel"):
        for each in _in_gang(context, jobs) if has_cut(parts) else _in_pool(context, pool, jobs):
            counts |= each
    return StoredScores(files, counts), gpu


def _plan_memory(
    context: Context,
    shape: Architecture,
    description: Description,
    pieces: Sequence[range],
    workers: int,
    gpu: bool,
) -> Streaming | None:
    sizes = [[part_size(context.inputs["approximate"], part) for part in piece] for piece in pieces]
    at_once = min(workers, len(pieces))
    change = "a lower --embedding-cache" if shape.embedding_dim > shape.hidden else "more --parts"
    fewer_workers = "use fewer --workers, or " if at_once > 1 else ""
    advice = f"{fewer_workers}train a smaller model or with {change}"
    if not shape.embedding_dim:
        copies = weight_copies(training=False, gpu=gpu)
        return choose_streaming(context, shape, sizes, scoring_peak, copies, at_once, advice)
    needs = [scoring_bytes(shape, each, description.embedding_cache, gpu) for each in sizes]
    require_room(context, shape, needs, at_once, advice)
    return None


def _in_pool(
    context: Context, pool: Pool, jobs: Sequence[ScoringJob]
) -> Iterator[dict[int, Counts]]:
    with context.progress("Scoring", jobs[0].parts.metrics["parts"]) as advance:
        for _, counts in pool.map(_score_parts, jobs):
            advance(len(counts))
            yield counts


def _in_gang(context: Context, jobs: Sequence[ScoringJob]) -> list[dict[int, Counts]]:
    return run_ranks(
        context,
        "graphmill.tasks.stages.predict.scoring:score",
        jobs,
        label="Scoring",
        steps=jobs[0].parts.metrics["parts"],
        may_end_early=False,
        gpu=jobs[0].gpu,
        memory_advice="use more --workers",
        settings=context.settings.train,
        name="scoring",
    )[0]


def _score_parts(job: ScoringJob) -> dict[int, Counts]:
    """Only the worker imports torch."""
    from graphmill.tasks.stages.predict.scoring import score

    return score(job)


def _tally(
    context: Context, model: SavedModel, scores: StoredScores, labelling: Labelling | None
) -> tuple[NDArray[np.int64], float | None]:
    """How often each class is predicted, and the accuracy against any labels of the graph's."""
    classes = model.description.classes
    sizes, correct, known = np.zeros(len(classes), np.int64), 0, 0
    places = class_places(labelling, classes) if labelling else np.empty(0, np.int64)
    for vertices, found in scores:
        if (row := found.first_overflow()) is not None:
            raise InputError(
                f"{model.name}: gives vertex {context.graph.vertex_name(vertices[row])} scores "
                "that are not finite: features around it are far larger than in training, or the "
                "file is damaged"
            )
        predicted = found.predicted()
        sizes += np.bincount(predicted, minlength=len(sizes))
        if labelling:
            labels = labelling.labels.classes[vertices.start : vertices.stop]
            correct += int((predicted == places[labels]).sum())
            known += int((labels >= 0).sum())
    return sizes, correct / known if known else None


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


def _class_sizes(description: Description, sizes: NDArray[np.int64]) -> Table:
    largest = np.argsort(-sizes, kind="stable")[:_SHOWN_CLASSES]
    rows = [(str(description.classes[at]), int(sizes[at])) for at in largest]
    note = f"The {len(rows)} largest of {len(sizes):,}." if len(rows) < len(sizes) else ""
    return Table("Predicted classes", ["class", "vertices"], rows, note)
