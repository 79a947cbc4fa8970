"""Time the collectives on every network that is asked for, side by side."""

import math
from collections import defaultdict

import pyarrow as pa

from graphmill.configs import units
from graphmill.engines.collectives.direct_connect.network import NAME
from graphmill.engines.collectives.simulate.topology import implied_ranks
from graphmill.tasks.data.trainers import heaviest
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.allreduce import direct, fixed, measured, replay
from graphmill.tasks.stages.allreduce.study import Study, Time

DEFAULT_RANKS = 16
MAX_SHOWN_ROWS = 48
TIMES = pa.schema(
    {
        "network": pa.string(),
        "collective": pa.string(),
        "ranks": pa.int64(),
        "aggregators": pa.int64(),
        "bytes": pa.int64(),
        "algorithm": pa.string(),
        "seconds": pa.float64(),
        "basis": pa.string(),
    }
)


def _tables(times: list[Time]) -> list[Table]:
    """A table per network and collective, by device count and size (rows) and algorithm."""
    groups: dict[tuple[str, str, int | None], list[Time]] = defaultdict(list)
    for time in times:
        groups[time.network, time.collective, time.ranks].append(time)
    tables = []
    for (network, collective, ranks), group in groups.items():
        names = sorted({time.algorithm for time in group}, key=lambda n: (n != "ring", n))
        cells: dict[tuple[int | None, int], dict[str, str]] = defaultdict(dict)
        for time in group:
            cells[time.aggregators, time.bytes][time.algorithm] = units.show_duration(time.seconds)
        # A long sweep is thinned by whole device counts, from the top.
        counts = list(dict.fromkeys(devices for devices, _ in cells))
        kept = set(counts[:: -math.ceil(len(cells) / MAX_SHOWN_ROWS)])
        rows: list[list[Cell]] = [
            [devices, units.show_size(size), *(row.get(name) for name in names)]
            for (devices, size), row in cells.items()
            if devices in kept
        ]
        columns = ["devices", "size", *names]
        if network != NAME:
            columns, rows = columns[1:], [row[1:] for row in rows]
        basis = next(time.basis for time in group if time.algorithm != "lower-bound")
        title = f"{collective} on {network}{f', {ranks} ranks' if ranks else ''} ({basis})"
        note = "The stored table “times” has every row." if len(rows) < len(cells) else ""
        tables.append(Table(title, columns, rows, note))
    return tables


def run(context: Context) -> Result:
    settings, trained = context.settings.allreduce, heaviest(context.inputs.values())
    study = Study(context, DEFAULT_RANKS, replay.recorded_step(trained) if trained else None)
    described, measurements = fixed.described(study), measured.read(study)
    ranks = [
        settings.ranks,
        *(topology.ranks for topology in described),
        *map(implied_ranks, settings.topologies),
        measurements.ranks if measurements else None,
        max(2, trained.metrics["ranks"], trained.metrics.get("parts", 0))
        if trained
        else DEFAULT_RANKS,
    ]
    study.ranks = next(count for count in ranks if count and count > 1)
    networks = [*fixed.named(study), *described]
    fixed.require_distinct_names(networks)

    with context.timed("kernel"):
        if settings.direct_connect:
            direct.plan_network(study)
        fixed.simulate(study, networks)
        if measurements:
            measured.calibrate(study, measurements)
        if study.step:
            if not settings.bytes:
                replay.replay(study, study.step)
            replay.scale(study, study.step)

    study.write("times", TIMES, ((*time, time.basis) for time in study.times))
    metrics = {"ranks": study.ranks, "bytes": sorted({time.bytes for time in study.times})}
    return Result(metrics | study.metrics, [*_tables(study.times), *study.findings])
