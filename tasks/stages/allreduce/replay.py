"""The part of the stage that replays training's recorded traffic."""

from collections import defaultdict
from functools import partial

import pyarrow as pa

from graphmill.configs import units
from graphmill.engines.collectives.direct_connect.network import NAME
from graphmill.engines.collectives.forecast import CollectiveCall, Forecast, TrainingStep, forecast
from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import Cell, Chart, Table, percent, series
from graphmill.tasks.stages.allreduce.direct import network_of
from graphmill.tasks.stages.allreduce.study import AXIS_UNITS, Study

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
FORECAST = pa.schema({name: _TYPES[kind] for name, kind in Forecast.__annotations__.items()})
ASSUMED = (
    "Compute time and traffic are measured; the rest is simulated. Compute is assumed to divide "
    "evenly, with no overlap with communication."
)


def recorded_step(trained: Output) -> TrainingStep:
    rows = trained.read("traffic").to_pylist()
    calls = [
        CollectiveCall(row["collective"], round(row["bytes"]), row["calls_per_step"])
        for row in rows
    ]
    sent = [call for call in calls if call.size and call.calls_per_step]
    return TrainingStep(trained.metrics["ranks"], trained.metrics["compute_seconds"], sent)


def replay(study: Study, recorded: TrainingStep) -> None:
    """A step's time with each algorithm on each network that was timed at training's sizes."""
    seconds: dict[tuple[str, int, str], dict[str, dict[float, float]]] = defaultdict(dict)
    for time in study.times:
        chosen = time.network != NAME or time.aggregators == study.metrics["aggregators"]
        if chosen and time.algorithm != "lower-bound":
            algorithms = seconds[time.network, time.ranks or study.ranks, time.collective]
            algorithms.setdefault(time.algorithm, {})[time.bytes] = time.seconds
    rows: list[list[Cell]] = []
    for (network, ranks, collective), algorithms in seconds.items():
        if collective != "allreduce":
            continue
        step = recorded.scaled_to(ranks)
        exchanges = seconds.get((network, ranks, "all-to-all"), {}).values()
        exchange = min(
            (step.cost("all-to-all", each.__getitem__) for each in exchanges), default=None
        )
        # A calibration times one collective, and half of a step's traffic makes no step time.
        is_whole = exchange is not None or all(
            call.collective == "allreduce" for call in step.calls
        )
        for algorithm, by_size in algorithms.items():
            allreduce = step.cost("allreduce", by_size.__getitem__)
            total = step.compute_seconds + allreduce + (exchange or 0)
            parts = [each and units.show_duration(each) for each in (allreduce, exchange)]
            whole = [units.show_duration(total), percent(step.compute_seconds / total)]
            rows.append([network, ranks, algorithm, *parts, *(whole if is_whole else (None, None))])
    columns = ["network", "ranks", "algorithm", "allreduce", "all-to-all", "step", "efficiency"]
    if rows:
        study.findings.append(Table("A training step (simulated)", columns, rows, ASSUMED))


def scale(study: Study, recorded: TrainingStep) -> None:
    rows = list(forecast(recorded, network_of(study)))
    study.write("forecast", FORECAST, rows)
    study.metrics["forecast"] = {
        algorithm: {row.ranks: row.step_seconds for row in rows if row.algorithm == algorithm}
        for algorithm in dict.fromkeys(row.algorithm for row in rows)
    }
    steps = series((row.algorithm, row.ranks, row.step_seconds) for row in rows)
    shares = series((row.algorithm, row.ranks, row.efficiency) for row in rows)
    note = (
        "Efficiency is the share of a step spent computing. Aggregation trees have a full tree on "
        "every port; halving-doubling goes through a switch."
    )
    chart = partial(Chart, log_x=True, units=AXIS_UNITS, topic="scaling")
    study.findings += [
        chart("Step time (simulated)", "ranks", "seconds", steps, ASSUMED, log_y=True),
        chart("Scaling efficiency (simulated)", "ranks", "efficiency", shares, note),
    ]
