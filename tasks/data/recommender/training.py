"""Training the embedding model on the ranks, and saying what it cost."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from graphmill.configs.recommend import EmbeddingSettings
from graphmill.engines.recommending.interactions import Holdout, Matrix
from graphmill.engines.recommending.records import EmbeddingPlan
from graphmill.tasks.data.gangs import run_ranks
from graphmill.tasks.data.recommender import TRAINING_GPU_PATH, count_ranks
from graphmill.tasks.data.recommender.edges import BYTES_PER_EDGE
from graphmill.tasks.data.recommender.job import EmbeddingJob, EmbeddingReport
from graphmill.tasks.data.recommender.rows import StoredRows
from graphmill.tasks.data.torch_pool import torch_pool
from graphmill.tasks.data.traffic import bytes_sent, heat_curve, traffic_finding, traffic_table
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Chart, Finding

# Tried in turn while validation improves, if the edges times the width are few enough.
_TEMPERATURES, _WORTH_TRYING = (0.1, 0.2, 0.4), 40_000_000
# A step's rows, their gradients and copies, a window of the slow tier, and validation.
_WORKING_BYTES = 220 << 20
# A row's tier, its optimiser state, and the sampler's chances.
_BYTES_PER_ITEM = 60
# Values in the table. With fewer, a further thread mostly spins while it waits.
_VALUES_PER_THREAD, _MOST_THREADS = 2_000_000, 8


@dataclass(frozen=True)
class TrainedTable:
    job: EmbeddingJob
    reports: list[EmbeddingReport]
    items: int
    restarts: int
    resumed_from: int

    def rows(self, name: Literal["validated", "final"]) -> StoredRows:
        history = self.reports[0].history
        if history.validated[-1:] == [len(history.losses)]:
            # No epoch followed the last validation, so the rows were written only once.
            name = "final"
        files = tuple(self.job.shard(name, rank) for rank in range(len(self.reports)))
        return StoredRows(files, self.items, self.job.plan.dim)

    @property
    def val_ndcg(self) -> float:
        return max(self.reports[0].history.ndcgs[-1:], default=0.0)


def train_table(
    context: Context, matrix: Matrix, holdout: Holdout | None, top: int, *, keep_validated: bool
) -> TrainedTable:
    """The ranks make the same `matrix` and `holdout` for themselves."""
    options: EmbeddingSettings = context.options
    ranks, items = min(count_ranks(context), matrix.shape[1]), matrix.shape[1]
    job = _job(context, matrix, ranks, top, keep_validated)
    temperatures = [options.temperature] if options.temperature else list(_TEMPERATURES)
    if holdout is None or matrix.nnz * options.embedding_dim > _WORTH_TRYING:
        temperatures = temperatures[:1]
    best, restarts, resumed_from = None, 0, 0
    for temperature in temperatures:
        name = f"temperature-{temperature:g}"
        trial = replace(
            job,
            plan=replace(job.plan, temperature=temperature),
            tables=job.tables / name,
            checkpoints=job.checkpoints / name,
        )
        reports, lost = run_ranks(
            context,
            "graphmill.tasks.data.recommender.rank:run_rank",
            [trial] * ranks,
            label=f"Training at temperature {temperature:g}" if temperatures[1:] else "Training",
            steps=options.epochs,
            may_end_early=True,
            gpu=job.gpu,
            memory_advice="lower --embedding-cache or --embedding-dim",
        )
        for damaged in (name for report in reports for name in report.damaged_checkpoints):
            context.listener.warn(f"the checkpoint {damaged} was damaged, and was not used")
        restarts, resumed_from = restarts + lost, max(resumed_from, reports[0].resumed_from)
        trained = TrainedTable(trial, reports, items, restarts, resumed_from)
        if best and trained.val_ndcg <= best.val_ndcg:
            break
        best = trained
    assert best is not None
    return replace(best, restarts=restarts, resumed_from=resumed_from)


def _job(
    context: Context, matrix: Matrix, ranks: int, top: int, keep_validated: bool
) -> EmbeddingJob:
    options: EmbeddingSettings = context.options
    pool, gpu = torch_pool(context, small=ranks == 1)
    gpu = gpu and context.cluster.on_gpu(TRAINING_GPU_PATH, context.listener)
    values = -(-matrix.shape[1] // ranks) * options.embedding_dim
    fixed = BYTES_PER_EDGE * matrix.nnz + _BYTES_PER_ITEM * matrix.shape[1]
    if (cache := options.embedding_cache) is None:
        room = context.cluster.room("torch", driver=pool.client is None)
        spare = room - fixed - min(_WORKING_BYTES, 8 * 4 * values)
        cache = 1.0 if gpu else float(np.clip(spare / (4 * values), 0, 1))
        if cache < 1:
            context.note(f"the fast tier has room for {cache:.0%} of the embedding table")
    context.cluster.require_memory(
        f"{context.stage}: a table of {matrix.shape[1]:,} × {options.embedding_dim:,}",
        fixed + int(4 * values * (1 - cache if gpu else cache)),
        "use more --workers, or lower --embedding-cache or --embedding-dim",
        processes=ranks,
        libraries="torch",
    )
    plan = EmbeddingPlan(
        options.embedding_dim,
        _TEMPERATURES[0],
        options.epochs,
        min(top, matrix.shape[1]),
        cache,
        options.spill_dir,
        options.checkpoint_every,
        context.settings.seed,
    )
    return EmbeddingJob(
        plan,
        context.graph,
        options.wire,
        gpu,
        gpu and options.embedding_cache is None,
        min(pool.threads, _MOST_THREADS, 1 + values // _VALUES_PER_THREAD),
        keep_validated,
        context.scratch.folder,
        context.checkpoints.folder,
    )


def record_training(context: Context, table: TrainedTable) -> tuple[dict[str, Any], list[Finding]]:
    """Write `traffic`, and give the metrics that `allreduce` and `place` read, among others."""
    reports, plan = table.reports, table.job.plan
    history, by_rank = reports[0].history, [report.traffic for report in reports]
    steps = max(history.steps, 1)
    traffic = traffic_table(by_rank, steps)
    context.draft.write("traffic", traffic)
    heat = heat_curve(np.sum([report.heat for report in reports], axis=0))
    hits, misses = np.sum([(each.counts.hits, each.counts.misses) for each in reports], axis=0)
    metrics = {
        "temperature": plan.temperature,
        "epochs": len(history.losses),
        "steps": history.steps,
        "ranks": len(reports),
        "restarts": table.restarts,
        "resumed_from_epoch": table.resumed_from,
        "bytes_sent": bytes_sent(by_rank),
        "compute_seconds": max(report.history.compute_seconds for report in reports) / steps,
        "batch": round(history.visits / steps),
        "sample_flops": history.flops / max(history.visits, 1),
        "dense_bytes": 0,
        "embedding_bytes": table.rows("final").nbytes,
        "embedding_fast_bytes": sum(report.fast_bytes for report in reports),
        "embedding_hit_rate": hits / max(hits + misses, 1),
        "embedding_bytes_moved": sum(report.counts.slow_bytes for report in reports),
        "embedding_read_bytes": round((hits + misses) * 4 * plan.dim / steps),
        "embedding_heat": heat,
    }
    if not history.steps:
        return metrics, []
    rows, reads = "share of rows", "share of reads"
    shares = np.linspace(0, 1, len(heat)).tolist()
    findings: list[Finding] = [
        Chart(
            "The hottest rows' share of the reads",
            *(rows, reads, {"measured": (shares, heat)}),
            units={rows: "share", reads: "share"},
            topic="training",
        ),
        traffic_finding(traffic, len(reports)),
    ]
    if history.ndcgs[1:]:
        curve = {"validation": (history.validated, history.ndcgs)}
        title = "The embedding model's NDCG in training"
        findings.insert(0, Chart(title, "epoch", f"NDCG at {plan.top}", curve, topic="training"))
    return metrics, findings
