"""One rank of the embedding model: read the interactions, train, and write its rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.ops import DTYPES, open_ops
from graphmill.engines.recommending.interactions import hold_out
from graphmill.engines.recommending.training import EmbeddingTrainer
from graphmill.storage.files import Location
from graphmill.tasks.data.recommender.edges import read_interactions
from graphmill.tasks.data.recommender.job import EmbeddingJob, EmbeddingReport

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member

# Of a GPU's free memory. The rest is for a step's rows.
_FAST_TIER_SHARE = 0.8


def run_rank(
    job: EmbeddingJob, on_progress: Callable[[float], None], member: "Member | None" = None
) -> EmbeddingReport:
    with open_ops(job.gpu, job.threads, "fp32") as ops:
        connect = member.communicator if member else partial(Communicator, None)
        with connect(ops.device, DTYPES[job.wire]) as comm:
            return _train(job, comm, on_progress)


def _train(
    job: EmbeddingJob, comm: Communicator, on_progress: Callable[[float], None]
) -> EmbeddingReport:
    plan, matrix = job.plan, read_interactions(job.graph)
    holdout = hold_out(matrix, plan.seed, neighbourhoods=not job.graph.bipartite)
    if job.fit_to_gpu:
        free = _FAST_TIER_SHARE * _free_gpu_bytes()
        plan = replace(
            plan, cache=min(1, free * comm.world_size / (4 * plan.dim * matrix.shape[1]))
        )
    trainer = EmbeddingTrainer(plan, matrix, holdout, comm, job.checkpoints, on_progress)
    trainer.fit()
    if trainer.refit_epochs and job.keeps_validated:
        _write(trainer, job.shard("validated", comm.rank))
    trainer.refit()
    _write(trainer, job.shard("final", comm.rank))
    return EmbeddingReport(
        trainer.history,
        comm.traffic,
        np.bincount(trainer.table.reads, minlength=trainer.history.steps + 1),
        trainer.table.counts,
        trainer.table.rows.fast.nbytes,
        trainer.resumed_from,
        trainer.checkpointer.damaged if trainer.checkpointer else [],
    )


def _free_gpu_bytes() -> int:
    """The driver counts an earlier trial's table as used, as long as a pool keeps its memory."""
    from graphmill.engines.cuda import open_device

    torch.cuda.empty_cache()
    return open_device().free_memory()


def _write(trainer: EmbeddingTrainer, file: Location) -> None:
    with file.replacing() as sink:
        for rows in trainer.blocks():
            sink.write(rows.data)
