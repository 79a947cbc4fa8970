"""What training cost: its time, its collectives, and the reads of its embedding table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmill.tasks.data.traffic import bytes_sent, heat_curve
from graphmill.tasks.stages.train.job import RankReport


def cost_metrics(reports: Sequence[RankReport], vertices: int, dim: int) -> dict[str, Any]:
    histories = [report.progress.history for report in reports]
    seconds = np.array([[epoch.seconds for epoch in history] for history in histories])
    waiting = np.array([[e.communication_seconds for e in history] for history in histories])
    metrics = {
        # A step lasts as long as its slowest rank.
        "epoch_seconds": np.median(seconds.max(axis=0)),
        "compute_seconds": np.median((seconds - waiting).max(axis=0)),
        "ranks": len(reports),
        "bytes_sent": bytes_sent([report.traffic for report in reports]),
        "rank_bytes": max(report.data_bytes for report in reports),
        "spilled_bytes": max(report.spilled_bytes for report in reports),
        "dense_bytes": sum(weight.nbytes for weight in reports[0].weights.values()),
        "embedding_bytes": vertices * dim * 4,
    }
    if not (tables := [report.table for report in reports if report.table]):
        return metrics
    heat = np.sum([table.heat for table in tables], axis=0)
    hits, misses = np.sum([(t.counts.hits, t.counts.misses) for t in tables], axis=0)
    return metrics | {
        "embedding_heat": heat_curve(heat),
        "embedding_read_bytes": heat @ np.arange(len(heat)) * dim * 4,
        "embedding_fast_bytes": sum(table.fast_bytes for table in tables),
        "embedding_hit_rate": hits / max(hits + misses, 1),
        "embedding_bytes_moved": sum(table.counts.slow_bytes for table in tables),
    }
