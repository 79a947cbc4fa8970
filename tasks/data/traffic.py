"""What a training run measures for `allreduce` and `place`: its collectives and its rows' heat."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.distributed.traffic import Traffic
from graphmill.tasks.runtime.findings import Table

_TRAFFIC = pa.schema(
    {
        "collective": pa.string(),
        "name": pa.string(),
        "bytes": pa.int64(),
        "calls_per_step": pa.float64(),
        "ranks": pa.int64(),
    }
)


def traffic_table(by_rank: Sequence[Mapping[str, Traffic]], steps: int) -> pa.Table:
    """A row for each kind of call. Every rank makes the same calls, with buffers of its own."""
    ranks = len(by_rank)
    rows = [
        {
            "collective": flow.collective,
            "name": name,
            "bytes": round(sum(own[name].buffer_bytes for own in by_rank) / ranks / flow.calls),
            "calls_per_step": flow.calls / steps,
            "ranks": ranks,
        }
        for name, flow in (by_rank[0].items() if by_rank else ())
    ]
    return pa.Table.from_pylist(rows, _TRAFFIC)


def traffic_finding(traffic: pa.Table, ranks: int) -> Table:
    note = "With one rank nothing is sent: these are the buffers that would be."
    return Table(
        "Collectives in one step",
        ["collective", "carries", "bytes in a rank's buffer", "calls a step", "ranks"],
        [list(row.values()) for row in traffic.to_pylist()],
        note if ranks == 1 else "",
        headline=False,
        units={"bytes in a rank's buffer": "bytes"},
        topic="traffic",
    )


def bytes_sent(by_rank: Sequence[Mapping[str, Traffic]]) -> dict[str, int]:
    flows = [flow for own in by_rank for flow in own.values()]
    return {
        kind.replace("-", "_"): sum(flow.sent_bytes for flow in flows if flow.collective == kind)
        for kind in ("allreduce", "all-to-all")
    }


def heat_curve(histogram: NDArray[np.integer]) -> list[float]:
    """The share of reads that the hottest 0%, 1% … 100% of rows take.

    `histogram[k]` counts the rows that are read k times.
    """
    rows = np.r_[0, np.cumsum(histogram[::-1])]
    reads = np.r_[0, np.cumsum((histogram * np.arange(len(histogram)))[::-1])]
    if not reads[-1]:
        reads = rows
    return [float(s) for s in np.interp(np.linspace(0, rows[-1], 101), rows, reads / reads[-1])]
