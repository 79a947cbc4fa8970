"""What training cost: its time, its collectives, and the reads of its embedding table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.tasks.stages.train.job import RankReport


def traffic_table(reports: Sequence[RankReport]) -> pa.Table:
    """A row for each kind of call. Every rank makes the same calls, with buffers of its own."""
    steps, ranks = len(reports[0].progress.history), len(reports)
    return pa.Table.from_pylist(
        [
            {
                "collective": flow.collective,
                "name": name,
                "bytes": round(
                    sum(r.traffic[name].buffer_bytes for r in reports) / ranks / flow.calls
                ),
                "calls_per_step": flow.calls / steps,
                "ranks": ranks,
            }
            for name, flow in reports[0].traffic.items()
        ]
    )


def cost_metrics(reports: Sequence[RankReport], vertices: int, dim: int) -> dict[str, Any]:
    histories = [report.progress.history for report in reports]
    seconds = np.array([[epoch.seconds for epoch in history] for history in histories])
    waiting = np.array([[e.communication_seconds for e in history] for history in histories])
    flows = [flow for report in reports for flow in report.traffic.values()]
    metrics = {
        # A step lasts as long as its slowest rank.
        "epoch_seconds": np.median(seconds.max(axis=0)),
        "compute_seconds": np.median((seconds - waiting).max(axis=0)),
        "ranks": len(reports),
        "bytes_sent": {
            kind.replace("-", "_"): sum(f.sent_bytes for f in flows if f.collective == kind)
            for kind in ("allreduce", "all-to-all")
        },
        "rank_bytes": max(report.data_bytes for report in reports),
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


def heat_curve(histogram: NDArray[np.integer]) -> list[float]:
    """The share of reads that the hottest 0%, 1% … 100% of rows take.

    `histogram[k]` counts the rows that are read k times a step.
    """
    rows = np.r_[0, np.cumsum(histogram[::-1])]
    reads = np.r_[0, np.cumsum((histogram * np.arange(len(histogram)))[::-1])]
    if not reads[-1]:
        reads = rows
    return [float(s) for s in np.interp(np.linspace(0, rows[-1], 101), rows, reads / reads[-1])]
