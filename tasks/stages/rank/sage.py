"""Training GraphSAGE with the distributed trainer, on a sample whose cost is bounded."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from graphmill.engines.gnn.labels import TRAIN, VAL, Labels, balanced_weights
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Part
from graphmill.engines.gnn.records import Progress
from graphmill.engines.ranking.neighbourhoods import frontiers
from graphmill.engines.ranking.quantiles import Quantiles
from graphmill.engines.ranking.selection import LogOdds, sample_split
from graphmill.storage.files import Location
from graphmill.storage.models import SageShape
from graphmill.tasks.data.gangs import run_ranks
from graphmill.tasks.data.ranker.inputs import Inputs
from graphmill.tasks.data.ranker.memory import (
    SAGE_FANOUT,
    SAGE_HIDDEN,
    SAGE_MOST_LAYERS,
    sage_columns,
)
from graphmill.tasks.data.ranker.scoring import POSITIVE, SageGraph, architecture_of
from graphmill.tasks.data.ranker.workers import driver_threads, stays_here
from graphmill.tasks.data.torch_pool import torch_pool
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.rank import SAGE_GPU_PATH
from graphmill.tasks.stages.rank.targets import Targets

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member

_EPOCHS, _PATIENCE = 250, 40
_DROPOUT, _LEARNING_RATE, _WEIGHT_DECAY = 0.1, 0.02, 1e-4
# The most training vertices, and the most rows of hidden layers that a step may compute.
_VERTICES, _HIDDEN_ROWS = 40_000, 250_000
# With fewer hidden rows for each, a further thread mostly waits.
_ROWS_PER_THREAD = 70_000


@dataclass(frozen=True)
class FittedSage:
    shape: SageShape
    weights: Floats
    offset: float
    log_odds: LogOdds
    progress: Progress
    gpu: bool
    ranks: int
    restarts: int
    resumed_from: int


@dataclass(frozen=True)
class SageJob:
    shape: SageShape
    part: Part
    labels: Labels
    class_weights: Floats
    seed: int
    gpu: bool
    threads: int
    checkpoints: Location


@dataclass(frozen=True)
class RankResult:
    weights: Floats
    progress: Progress
    resumed_from: int
    damaged_checkpoints: list[str]


def fit_sage(
    context: Context, inputs: Inputs, quantiles: Quantiles, targets: Targets
) -> FittedSage:
    seed, threads = context.settings.seed, driver_threads(context)
    columns = sage_columns(context)
    graph = SageGraph.of(inputs, quantiles, columns, SAGE_FANOUT, threads)
    vertices, layers, rows = _affordable(graph.operator, targets, seed)
    shape = SageShape(columns=columns, layers=layers, hidden=SAGE_HIDDEN, fanout=SAGE_FANOUT)
    roles = np.where(targets.train, TRAIN, VAL).astype(np.int8)
    labels = Labels(targets.is_positive.astype(np.int32), roles)
    pool, gpu = torch_pool(context, small=stays_here(context, rows * SAGE_HIDDEN))
    gpu = gpu and context.cluster.on_gpu(SAGE_GPU_PATH, context.listener)
    ranks = min(pool.workers, len(vertices))
    jobs = [
        SageJob(
            shape,
            graph.part(rank, owned, layers),
            labels[owned],
            balanced_weights(labels[vertices], 2),
            seed,
            gpu,
            min(pool.threads, 1 + rows // ranks // _ROWS_PER_THREAD),
            context.checkpoints.folder / "sage",
        )
        for rank, owned in enumerate(np.array_split(vertices, ranks))
    ]
    results, restarts = run_ranks(
        context,
        f"{__name__}:run_rank",
        jobs,
        label="Training GraphSAGE",
        steps=_EPOCHS,
        may_end_early=True,
        gpu=gpu,
        memory_advice="use --models trees",
    )
    del jobs
    for name in (name for result in results for name in result.damaged_checkpoints):
        context.listener.warn(f"the checkpoint {name} was damaged, and was not used")
    # The loss weighs both classes alike, so the training split's own odds are put back.
    share = targets.is_positive[targets.train].mean()
    first, offset = results[0], math.log(share / (1 - share))
    log_odds = graph.log_odds(shape, first.weights, threads) + offset
    return FittedSage(
        shape,
        first.weights,
        offset,
        log_odds,
        first.progress,
        gpu,
        ranks,
        restarts,
        first.resumed_from,
    )


def _affordable(operator: Matrix, targets: Targets, seed: int) -> tuple[Indices, int, int]:
    """The vertices to train and validate on, the layers, and the hidden rows of a step.

    Depth is given up first, since each layer multiplies the rows that a vertex depends on.
    """
    limit = _VERTICES
    while True:
        train = sample_split(targets.train, targets.is_positive, limit, seed)
        val = sample_split(targets.val, targets.is_positive, limit // 2, seed)
        vertices = np.union1d(train.vertices, val.vertices).astype(np.int32)
        reach = np.cumsum([*map(len, frontiers(operator, vertices, SAGE_MOST_LAYERS))])
        for layers in range(SAGE_MOST_LAYERS, 1, -1):
            if (rows := int(reach[1:layers].sum())) <= _HIDDEN_ROWS:
                return vertices, layers, rows
        limit //= 2


def run_rank(
    job: SageJob, on_epoch: Callable[[float], None], member: "Member | None" = None
) -> RankResult:
    # Imported here, so that a model of trees alone never loads torch.
    from graphmill.engines.distributed.communicator import Communicator
    from graphmill.engines.gnn.ops import open_ops
    from graphmill.engines.gnn.training import Trainer, TrainingPlan

    plan = TrainingPlan(
        architecture_of(job.shape),
        epochs=_EPOCHS,
        dropout=_DROPOUT,
        learning_rate=_LEARNING_RATE,
        weight_decay=_WEIGHT_DECAY,
        patience=_PATIENCE,
        class_weights=job.class_weights,
        positive=POSITIVE,
        seed=job.seed,
    )
    connect = member.communicator if member else partial(Communicator, None)
    with open_ops(job.gpu, job.threads, "fp32") as ops, connect(ops.device) as comm:
        labels = {job.part.number: job.labels}
        trainer = Trainer(plan, [job.part], labels, comm, ops, job.checkpoints)
        trainer.fit(lambda epoch: on_epoch(epoch.epoch))
        return RankResult(
            trainer.network.flat_weights.cpu().numpy(),
            trainer.progress,
            trainer.resumed_from,
            trainer.checkpointer.damaged if trainer.checkpointer else [],
        )
