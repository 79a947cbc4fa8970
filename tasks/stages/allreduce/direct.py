"""The part of the stage that plans a direct-connect network."""

import math
from collections.abc import Sequence

import pyarrow as pa

from graphmill.configs import units
from graphmill.engines.collectives.direct_connect import export
from graphmill.engines.collectives.direct_connect.candidate import AllreducePlan
from graphmill.engines.collectives.direct_connect.network import NAME, DirectConnect
from graphmill.engines.collectives.direct_connect.planner import ROUNDING, Planner
from graphmill.engines.collectives.direct_connect.wiring import Wiring
from graphmill.engines.collectives.forecast import paced_all_to_all
from graphmill.engines.errors import Refusal
from graphmill.tasks.runtime.findings import Chart, Table, series
from graphmill.tasks.stages.allreduce.fixed import diagram
from graphmill.tasks.stages.allreduce.limits import require_plannable, require_writable
from graphmill.tasks.stages.allreduce.study import AXIS_UNITS, CHART_SIZES, Study, Time, size_chart

DEFAULT_PORTS, DEFAULT_DEVICE_PORTS = 4, 8
MAX_CHARTED_WORKERS = 128
CABLES = pa.schema({"cable": pa.int32(), "a": pa.string(), "b": pa.string()})
TREES = pa.schema({"tree": pa.int32(), "share": pa.float64(), "cable": pa.int32()})


def network_of(study: Study) -> DirectConnect:
    ports = study.settings.ports or DEFAULT_PORTS
    device_ports = study.settings.aggregator_ports or DEFAULT_DEVICE_PORTS
    return DirectConnect(study.ranks, ports, device_ports, study.bandwidth, study.latency)


def _baselines(network: DirectConnect, size: int, devices: int) -> dict[str, float]:
    times = {
        "ring": network.ring(size),
        "aggregation-tree": network.aggregation_trees(size, devices),
    }
    if 0 < network.full_trees(devices) < network.ports:
        times["trees-and-ring"] = network.conventional(size, devices)
    times["lower-bound"] = network.lower_bound(size, devices)
    return {name: seconds for name, seconds in times.items() if math.isfinite(seconds)}


def _fewest(study: Study, planner: Planner, asked: range | None, target: float) -> int:
    top = asked[-1] if asked else planner.network.conventional_devices
    counts = asked if asked and len(asked) > 1 else range(top + 1)
    study.context.note("looking for the fewest devices that meet the target")
    fewest = planner.min_devices(target, counts)
    if fewest is None:
        raise Refusal(
            f"the target of {units.show_duration(target)} cannot be met: the best plan with up to "
            f"{top} devices takes {units.show_duration(planner.plan(top).seconds)}"
        )
    study.metrics |= {"target_seconds": target, "fewest_aggregators": fewest}
    return fewest


def _counts(
    study: Study, planner: Planner, reduces: bool, exchanges: bool
) -> tuple[list[int], int]:
    """The device counts to time, and the one whose plan is published."""
    settings, network = study.settings, planner.network
    asked = units.counts(settings.aggregators) if settings.aggregators else None
    # Devices speed only the allreduce, and their trees would choke an all-to-all.
    usual = network.conventional_devices if reduces or not network.connects(0) else 0
    require_plannable(study, planner, asked or range(usual, usual + 1), exchanges)
    if settings.target:
        chosen = _fewest(study, planner, asked, units.duration(settings.target))
    else:
        chosen = asked[-1] if asked else usual
    counts = sorted({chosen, *(count for count in asked or () if network.connects(count))})
    if asked and network.connects(chosen) and not network.connects(asked[0]):
        study.context.warn(
            f"fewer than {network.tree_devices} devices cannot connect workers with one port, "
            "so those counts are left out"
        )
    return counts, chosen


def _device_chart(planner: Planner, planned: dict[int, float]) -> Chart:
    """The closed forms cost nothing, so they are drawn for counts that were not planned, too."""
    network, size = planner.network, round(planner.size)
    counts = sorted({*planned, *(planner.candidate_counts() if len(planned) == 1 else ())})
    points = [
        (name, count, seconds)
        for count in counts
        for name, seconds in _baselines(network, size, count).items()
    ]
    points += [("planned", count, seconds) for count, seconds in planned.items()]
    return Chart(
        "Time against aggregation devices (simulated)",
        "aggregation devices",
        "seconds",
        series(points),
        f"An allreduce of {units.show_size(size)} on {network.workers} workers with "
        f"{network.ports} ports; devices have {network.device_ports}. The bound has no latency.",
        units=AXIS_UNITS,
    )


def _size_chart(planner: Planner, devices: int, sizes: Sequence[int]) -> list[Chart]:
    network = planner.network
    sizes = sorted({*sizes, *(CHART_SIZES if network.workers <= MAX_CHARTED_WORKERS else ())})
    if len(sizes) == 1:
        return []
    times = {
        size: _baselines(network, size, devices) | {"planned": plan.seconds}
        for size, plan in zip(sizes, planner.plans_for_sizes(devices, sizes), strict=True)
    }
    note = f"The plan keeps its wiring for {units.show_size(planner.size)} at every size."
    return [size_chart(f"{NAME} with {devices} devices", times, note)]


def _summary(study: Study, planner: Planner, devices: int) -> Table:
    network, plan = planner.network, planner.plan(devices)
    bound = network.lower_bound(planner.size, devices)
    facts = {
        "aggregators": devices,
        "aggregators_used": plan.wiring.devices,
        "conventional_aggregators": network.conventional_devices,
        "cables": len(plan.wiring.cables),
        "trees": len(plan.packing.trees),
        "hops": plan.packing.hops,
    }
    study.metrics |= facts | {"planned_seconds": plan.seconds, "lower_bound_seconds": bound}
    title = f"The plan for {units.show_size(planner.size)}"
    if study.settings.target:
        title += f", with the fewest devices that meet {study.settings.target}"
    return Table(
        title,
        ["devices", "used", "for full trees", "cables", "trees", "hops", "time (simulated)"],
        [[*facts.values(), units.show_duration(plan.seconds)]],
        "It passed the verifier, and is stored in the tables “cables” and “trees”.",
    )


def plan_network(study: Study) -> None:
    network, messages = network_of(study), study.messages(study.ranks)
    sizes, exchanged = messages.get("allreduce", []), messages.get("all-to-all", [])
    planner = Planner(network, sizes or exchanged)
    counts, chosen = _counts(study, planner, reduces=bool(sizes), exchanges=bool(exchanged))
    planned: dict[int, float] = {}
    timed: dict[Wiring, tuple[list[AllreducePlan], list[float]]] = {}
    with study.context.progress("planning", len(counts)) as advance:
        for count in counts:
            plan = planner.plan(count)
            planned[count] = plan.seconds
            if plan.wiring not in timed:
                paced = (
                    [*map(paced_all_to_all(network, plan.wiring).seconds, exchanged)]
                    if exchanged
                    else []
                )
                timed[plan.wiring] = planner.plans_for_sizes(count, sizes), paced
            retimed, paced = timed[plan.wiring]
            for size, each in zip(sizes, retimed, strict=True):
                times = _baselines(network, size, count) | {"planned": each.seconds}
                if each.seconds > ROUNDING * network.conventional(size, count):
                    study.context.warn(
                        f"with {count} devices, no one wiring was found that matches the baselines "
                        f"at every size; plan {units.show_size(size)} on its own"
                    )
                where = (NAME, "allreduce", study.ranks, count, size)
                study.times += [Time(*where, *entry) for entry in times.items()]
            study.times += [
                Time(NAME, "all-to-all", study.ranks, count, size, "paced", seconds)
                for size, seconds in zip(exchanged, paced, strict=True)
            ]
            advance(1)
    plan = planner.plan(chosen)
    require_writable(study, plan)
    export.check(network, chosen, planner.size, plan)
    study.write("cables", CABLES, export.cable_rows(plan.wiring))
    study.write("trees", TREES, export.tree_rows(plan))
    if sizes:
        study.findings += [_summary(study, planner, chosen), _device_chart(planner, planned)]
        study.findings += _size_chart(planner, chosen, sizes)
    study.metrics["aggregators"] = chosen
    study.findings += diagram(export.as_topology(network, plan.wiring))
