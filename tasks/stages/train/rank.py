"""One rank: read its own parts, train, and write its share of the outputs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.blocks import BlockedParts
from graphmill.engines.gnn.embeddings import EmbeddingOptions, EmbeddingTable
from graphmill.engines.gnn.inference import infer
from graphmill.engines.gnn.layerwise import infer_blocks
from graphmill.engines.gnn.ops import DTYPES, Ops, open_ops
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.training import Trainer, TrainingPlan
from graphmill.tasks.data.part_files import FLOAT_OPTIONS, read_part
from graphmill.tasks.stages.train.job import RankReport, TableReport, TrainingJob
from graphmill.tasks.stages.train.part_outputs import with_embeddings, write_outputs

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member


def run_rank(
    job: TrainingJob, on_epoch: Callable[[float], None], member: "Member | None" = None
) -> RankReport:
    with open_ops(job.gpu, job.threads, job.settings.precision) as ops:
        dtype = DTYPES[job.settings.wire]
        connect = member.communicator if member else partial(Communicator, None)
        with connect(ops.device, dtype) as comm:
            if not job.streaming:
                return _train(job, comm, ops, on_epoch, None)
            with job.streaming.open(job.labels, job.labels, comm, ops) as blocked:
                return _train(job, comm, ops, on_epoch, blocked)


def _train(
    job: TrainingJob,
    comm: Communicator,
    ops: Ops,
    on_epoch: Callable[[float], None],
    blocked: BlockedParts | None,
) -> RankReport:
    def parts() -> Iterator[Part]:
        for part in job.labels:
            yield read_part(job.parts, part, sources=job.settings.embedding_dim > 0)

    trainer = Trainer(_plan(job), blocked or parts(), job.labels, comm, ops, job.checkpoints)
    trainer.fit(lambda epoch: on_epoch(epoch.epoch), on_epoch)
    network, table = trainer.network, trainer.table
    if blocked:
        # The last exchange is exact whatever --wire is, so that predict gives the same scores.
        comm.dtype = DTYPES["fp32"]
        outputs = infer_blocks(network, blocked, job.positive)
    else:
        # Training kept only the rows that labelled vertices depend on, so the parts are read again.
        outputs = infer(network, parts(), table, job.positive)
    score_counts = write_outputs(job, outputs)
    if table:
        _write_table(job, table)
    return RankReport(
        trainer.progress,
        comm.traffic,
        {name: weight.cpu().numpy() for name, weight in network.weights.items()},
        score_counts,
        trainer.data_bytes,
        blocked.spill.spilled if blocked else 0,
        trainer.resumed_from,
        trainer.checkpointer.damaged if trainer.checkpointer else [],
        _table_report(table) if table else None,
    )


def _table_report(table: EmbeddingTable) -> TableReport:
    heat = np.bincount(table.read_counts, minlength=table.comm.world_size + 1)
    return TableReport(heat, table.counts, table.rows.fast.nbytes)


def _plan(job: TrainingJob) -> TrainingPlan:
    settings, metrics = job.settings, job.parts.metrics
    table = EmbeddingOptions(
        metrics["vertices"],
        settings.embedding_cache,
        settings.embedding_learning_rate,
        settings.spill_dir,
    )
    return TrainingPlan(
        job.architecture,
        epochs=settings.epochs,
        dropout=settings.dropout,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        patience=settings.patience,
        sync_every=settings.sync_every,
        checkpoint_every=settings.checkpoint_every,
        refresh_every=settings.refresh_every,
        class_weights=job.class_weights,
        positive=job.positive,
        table=table if settings.embedding_dim else None,
        seed=job.seed,
    )


def _by_id(job: TrainingJob, vertices: NDArray[np.integer], rows: Floats) -> pa.Table:
    return with_embeddings(job.loaded.ids().take(vertices), rows)


def _write_table(job: TrainingJob, table: EmbeddingTable) -> None:
    schema = _by_id(job, np.empty(0, np.int64), np.empty((0, table.dim), np.float32)).schema
    with job.draft.writer("embedding_table", schema, table.comm.rank, **FLOAT_OPTIONS) as writer:
        for vertices, rows in table.blocks():
            writer.write_table(_by_id(job, vertices, rows))
