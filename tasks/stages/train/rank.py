"""One rank: read its own parts, train, and write its share of the outputs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from graphmill.engines.gnn.embeddings import Table, TableOptions
from graphmill.engines.gnn.inference import infer
from graphmill.engines.gnn.ops import Ops, ops_on
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.training import Plan, Trainer
from graphmill.engines.gnn.wire import Wire, connect
from graphmill.storage.files import Location
from graphmill.tasks.data.graph import read_ids
from graphmill.tasks.data.part_files import FLOAT_OPTIONS, block_rows, list_column, read_part
from graphmill.tasks.stages.train.job import RankReport, TableReport, TrainingJob

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member


@dataclass(frozen=True)
class StoreShelf:
    """Checkpoints in the store. They are streamed, because a table may not fit in memory."""

    folder: Location

    def names(self) -> list[str]:
        return self.folder.children()

    def reading(self, name: str) -> IO[bytes]:
        return (self.folder / name).open()

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return (self.folder / name).replacing()

    def delete(self, name: str) -> None:
        (self.folder / name).remove()


def run_rank(
    job: TrainingJob, on_epoch: Callable[[float], None], member: "Member | None" = None
) -> RankReport:
    with ops_on(job.gpu, job.threads, job.settings.precision) as ops:
        wire = Wire(member and _join(member, ops.device), job.settings.wire)
        try:
            return _train(job, wire, ops, on_epoch)
        finally:
            wire.close()


def _join(member: "Member", device: torch.device) -> Any:
    return connect(member.store, member.rank, member.ranks, member.host, device, member.timeout)


def _train(job: TrainingJob, wire: Wire, ops: Ops, on_epoch: Callable[[float], None]) -> RankReport:
    def parts() -> Iterator[Part]:
        for part in job.labels:
            yield read_part(job.parts, part, sources=job.settings.embedding_dim > 0)

    trainer = Trainer(_plan(job), parts(), job.labels, wire, ops, StoreShelf(job.checkpoints))
    trainer.fit(lambda epoch: on_epoch(epoch.epoch))
    scores, table = [], trainer.table
    # Training kept only the rows that labelled vertices depend on, so the parts are read again.
    for scored in infer(trainer.network, parts(), table, job.positive):
        scores.append(scored.scores)
        hidden = _by_id(job, scored.vertices, scored.hidden)
        size = block_rows(job.settings.hidden)
        job.draft.write("embeddings", hidden, scored.part, row_group_size=size, **FLOAT_OPTIONS)
    if table:
        _write_table(job, table)
    return RankReport(
        trainer.progress,
        wire.flows,
        {name: weight.cpu().numpy() for name, weight in trainer.network.weight.items()},
        scores,
        trainer.data_bytes,
        trainer.resumed_from,
        trainer.checkpoints.damaged if trainer.checkpoints else [],
        _table_report(table) if table else None,
    )


def _table_report(table: Table) -> TableReport:
    heat = np.bincount(table.heat, minlength=table.wire.ranks + 1)
    return TableReport(heat, table.counts, table.rows.fast.nbytes)


def _plan(job: TrainingJob) -> Plan:
    settings, metrics = job.settings, job.parts.metrics
    table = TableOptions(
        metrics["vertices"],
        settings.embedding_cache,
        settings.embedding_learning_rate,
        settings.spill_dir,
    )
    return Plan(
        job.architecture,
        epochs=settings.epochs,
        dropout=settings.dropout,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        patience=settings.patience,
        sync_every=settings.sync_every,
        checkpoint_every=settings.checkpoint_every,
        class_weights=job.class_weights,
        positive=job.positive,
        table=table if settings.embedding_dim else None,
        seed=job.seed,
    )


def _by_id(job: TrainingJob, vertices: NDArray[np.integer], rows: Floats) -> pa.Table:
    return read_ids(job.loaded).take(vertices).append_column("embedding", list_column(rows))


def _write_table(job: TrainingJob, table: Table) -> None:
    schema = _by_id(job, np.empty(0, np.int64), np.empty((0, table.dim), np.float32)).schema
    with job.draft.writer("embedding_table", schema, table.wire.rank, **FLOAT_OPTIONS) as writer:
        for vertices, rows in table.blocks():
            writer.write_table(_by_id(job, vertices, rows))
