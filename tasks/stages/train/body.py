"""Train on a gang of workers, or in this process when there is one rank."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.labels import SPLITS, TEST, TRAIN, VAL, balanced_weights
from graphmill.engines.gnn.records import Epoch
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.data.gangs import run_ranks
from graphmill.tasks.data.labels import Labelling
from graphmill.tasks.data.part_streams import owned_vertices
from graphmill.tasks.data.positives import training_labels
from graphmill.tasks.data.score_files import ScoreFiles, StoredScores
from graphmill.tasks.data.torch_pool import torch_pool
from graphmill.tasks.data.traffic import traffic_finding, traffic_table
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.train import count_ranks
from graphmill.tasks.stages.train.job import TrainingJob
from graphmill.tasks.stages.train.memory import plan_memory
from graphmill.tasks.stages.train.model_file import write_model
from graphmill.tasks.stages.train.results import write_results
from graphmill.tasks.stages.train.traffic import cost_metrics

# Multiplications in a step. With fewer, a further thread mostly spins while it waits.
_WORK_PER_THREAD = 1 << 25
# Guessing has a loss of log(classes), so no sound training ends near this.
_DIVERGED_LOSS = 100


@explain_gpu_oom("train")
def run(context: Context) -> Result:
    parts = context.inputs["approximate"].metrics
    labelling = training_labels(context)
    labelling.check()
    _warn_of_gaps(context, labelling)
    if labelling.positive is not None:
        context.note("for a better ranked list, with reasons, use `graphmill rank`")
    jobs = _jobs(context, labelling)
    reports, restarts = run_ranks(
        context,
        "graphmill.tasks.stages.train.rank:run_rank",
        jobs,
        label="Training",
        steps=context.settings.train.epochs,
        may_end_early=context.settings.train.patience > 0,
        gpu=jobs[0].gpu,
        memory_advice="use more --parts, a smaller --hidden or a smaller --approximation",
    )
    _warn_of_divergence(context, reports[0].progress.history)
    context.seconds["kernel"] = sum(epoch.seconds for epoch in reports[0].progress.history)
    for name in (name for report in reports for name in report.damaged_checkpoints):
        context.listener.warn(f"the checkpoint {name} was damaged, and was not used")

    progress = reports[0].progress
    counts = {part: own for report in reports for part, own in report.score_counts.items()}
    scores = StoredScores(jobs[0].scores, counts)
    metrics, shown = write_results(context, scores, progress, labelling)
    traffic = traffic_table([report.traffic for report in reports], len(progress.history))
    context.draft.write("traffic", traffic)
    metrics |= cost_metrics(reports, parts["vertices"], context.settings.train.embedding_dim)
    metrics |= {
        "parts": parts["parts"],
        "rows": parts["rows"],
        "rows_ratio": parts["rows_ratio"],
        "restarts": restarts,
        "resumed_from_epoch": reports[0].resumed_from,
        "model_file": write_model(context, reports[0].weights, labelling),
    }
    calls = traffic_finding(traffic, len(jobs))
    return Result(metrics, [*shown, calls], "gpu" if jobs[0].gpu else "cpu")


def _warn_of_gaps(context: Context, labelling: Labelling) -> None:
    labels = labelling.labels
    if not (labels.splits == VAL).any():
        context.warn("no labelled vertex is in the val split, so the last epoch's model is kept")
    if not (labels.splits == TEST).any():
        context.warn("no labelled vertex is in the test split, so there is no test accuracy")
    for role in (VAL, TEST) if labelling.positive is not None else ():
        members = labels.of_split(role)
        if len(members) and labelling.positive not in members:
            context.warn(f"the {SPLITS[role]} split has no positive, and so no average precision")
    train_counts = np.bincount(labels.of_split(TRAIN), minlength=len(labelling.classes))
    if len(missing := np.flatnonzero(train_counts == 0)):
        context.warn(
            f"classes with no training vertex cannot be learnt: {len(missing):,} of "
            f"{len(train_counts):,}, such as {labelling.names[missing[0]]!r}"
        )


def _warn_of_divergence(context: Context, history: Sequence[Epoch]) -> None:
    first, last = history[0].loss, history[-1].loss
    if last > _DIVERGED_LOSS:
        remedy = "use --scaling standard" if first > _DIVERGED_LOSS else "lower --learning-rate"
        context.warn(
            f"training did not settle: its loss went from {first:.3g} to {last:.3g}, so the model "
            f"is unlikely to be of use; {remedy}"
        )


def _jobs(context: Context, labelling: Labelling) -> list[TrainingJob]:
    settings, parts, ranks = context.settings, context.inputs["approximate"], count_ranks(context)
    labels, classes, count = labelling.labels, len(labelling.classes), parts.metrics["parts"]
    by_rank = [
        {part: labels[owned_vertices(parts, part)] for part in range(rank, count, ranks)}
        for rank in range(ranks)
    ]
    pool, gpu = torch_pool(context, small=ranks == 1)
    chosen = settings.train.model_dump(include={"model", "hidden", "layers", "embedding_dim"})
    shape = Architecture(inputs=parts.metrics["width"], classes=classes, **chosen)
    work = (
        parts.metrics["rows"] * (shape.inputs + shape.embedding_dim + shape.hidden) * shape.hidden
    )
    job = TrainingJob(
        settings.train,
        settings.seed,
        context.graph,
        parts,
        {},
        shape,
        balanced_weights(labels, classes) if settings.train.is_balanced else None,
        labelling.positive,
        gpu,
        min(pool.threads, 1 + work // ranks // _WORK_PER_THREAD),
        context.draft,
        context.checkpoints.folder,
        ScoreFiles.of(context, classes),
        plan_memory(context, shape, by_rank, gpu),
    )
    return [replace(job, labels=own) for own in by_rank]
