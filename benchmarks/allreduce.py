"""The network planner and simulator against bounds, SimGrid and measurements.

quality      every device count against the bound and the baselines, with no latency
latency      1 KiB to 1 GiB on one wiring, against the baselines
time         seconds to make one plan from nothing, up to 1,024 workers
simgrid      every transfer's finishing time, against SimGrid's
rounds       the estimate for large trees, against the full simulation
calibration  errors on nccl-tests tables (--nccl FOLDER)

Only `time` depends on the machine.
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Disagreements, Table, best_of, describe_machine, timed
from graphmill.configs import units
from graphmill.engines.collectives.direct_connect import export
from graphmill.engines.collectives.direct_connect.candidate import AllreducePlan
from graphmill.engines.collectives.direct_connect.network import DirectConnect
from graphmill.engines.collectives.direct_connect.planner import Planner
from graphmill.engines.collectives.simulate import algorithms
from graphmill.engines.collectives.simulate.calibration import Measurements, read_measurements
from graphmill.engines.collectives.simulate.fixed import FixedNetwork, chunks_for
from graphmill.engines.collectives.simulate.routing import Router
from graphmill.engines.collectives.simulate.schedule import Schedule, ScheduleBuilder
from graphmill.engines.collectives.simulate.simulator import Simulation
from graphmill.engines.collectives.simulate.topology import Link, Topology, named

BANDWIDTH, LATENCY, SLACK = 12.5e9, 1e-6, 1 + 1e-8
SIZES = [1 << power for power in range(10, 31, 2)]
# Nominal figures: hosts, GPUs in each, a GPU's bandwidth inside its host, a host's to the network.
NOMINAL = {
    "a100x16_efa": (2, 8, "300GB/s", "400Gbit"),
    "a100x16_ib": (2, 8, "300GB/s", "1600Gbit"),
    "a100x2_bridge": (1, 2, "300GB/s", None),
    "a100x4_pcie": (1, 4, "31.5GB/s", None),
    "h100x16_gcp": (2, 8, "450GB/s", "1600Gbit"),
    "h100x2_nvlink": (1, 2, "450GB/s", None),
    "h100x8_nvls": (1, 8, "450GB/s", None),
    "v100x16_efa": (2, 8, "150GB/s", "100Gbit"),
}


def network_of(shape: str, latency: float = 0) -> DirectConnect:
    workers, ports, device_ports = map(int, shape.split(","))
    return DirectConnect(workers, ports, device_ports, BANDWIDTH, latency)


def quality(options: argparse.Namespace, faults: Disagreements) -> None:
    columns = ("n,d,p", "devices", "bound", "planned", "conventional", "above the bound")
    table = Table("Simulated time ÷ the ring's, no latency", dict.fromkeys(columns, 8))
    for shape in options.shapes:
        network, size, gaps = network_of(shape), SIZES[-1], []
        planner, top, before = Planner(network, [size]), network.conventional_devices, np.inf
        for devices in range(top + 1):
            plan = planner.plan(devices)
            export.check(network, devices, size, plan)
            bound, usual = network.lower_bound(size, devices), network.conventional(size, devices)
            gaps.append(plan.seconds / bound - 1)
            if gaps[-1] > (0.02 if 2 * devices <= top else 0.08):
                faults.append(f"{shape} with {devices} devices is {gaps[-1]:.1%} above the bound")
            if plan.seconds > min(before, usual) * SLACK:
                faults.append(f"{shape} with {devices} devices is slower than a baseline")
            before = plan.seconds
            ratios = (f"{time / network.ring(size):.3f}" for time in (bound, plan.seconds, usual))
            table.row(shape, devices, *ratios, f"{abs(gaps[-1]):.1%}")
        worst = f"{max(gaps[: top // 2 + 1]):.1%} up to half, {max(gaps):.1%} in all"
        table.row(shape, "worst", "", "", "", worst)


def latency(options: argparse.Namespace, faults: Disagreements) -> None:
    columns = ["n,d,p", "devices", *map(units.show_size, SIZES)]
    title = (
        "Simulated time ÷ the better of ring and conventional; 100 Gbit/s, 1 µs, wired for 1 GiB"
    )
    table = Table(title, dict.fromkeys(columns, 7))
    for shape in options.shapes:
        network = network_of(shape, LATENCY)
        planner, before = Planner(network, SIZES), np.inf
        for devices in range(0, network.conventional_devices + 1, options.stride):
            ratios = []
            for size, plan in zip(SIZES, planner.plans_for_sizes(devices, SIZES), strict=True):
                export.check(network, devices, size, plan)
                ratios.append(plan.seconds / network.conventional(size, devices))
            table.row(shape, devices, *(f"{ratio:.3f}" for ratio in ratios))
            if max(ratios) > SLACK:
                faults.append(f"{shape} with {devices} devices loses at some size")
            if plan.seconds > before * SLACK:
                faults.append(f"{shape} with {devices} devices is slower at 1 GiB than with fewer")
            before = plan.seconds


def _fresh_plan(network: DirectConnect, size: int, devices: int) -> AllreducePlan:
    plan = Planner(network, [size]).plan(devices)
    export.check(network, devices, size, plan)
    return plan


def time(options: argparse.Namespace, _: Disagreements) -> None:
    _fresh_plan(network_of("8,3,4", LATENCY), 1 << 20, 2)
    columns = ("n,d,p", "latency", "plans", "median s", "worst s", "at devices", "worst gap")
    title = f"Measured seconds to plan and verify, kernels compiled; {describe_machine(1)}"
    table = Table(title, dict.fromkeys(columns, 9))
    for shape in [*options.shapes, *options.large]:
        for hop in (0.0, LATENCY):
            network, size = network_of(shape, hop), 4 << 20
            top = network.conventional_devices
            counts = range(top - 1, 0, -(top // 4 if shape in options.large else options.stride))
            work = (partial(timed, partial(_fresh_plan, network, size, m)) for m in counts)
            runs = dict(zip(counts, (best_of(options.runs, each) for each in work), strict=True))
            slowest = max(runs, key=lambda m: runs[m].seconds)
            median = float(np.median([run.seconds for run in runs.values()]))
            gap = max(run.answer.seconds / network.lower_bound(size, m) for m, run in runs.items())
            shown = "" if hop else f"{gap - 1:.1%}"
            table.row(shape, hop, len(runs), median, runs[slowest].seconds, slowest, shown)


def _hosts(
    hosts: int, each: int, inside: float, nic: float, delays: tuple[float, float]
) -> Topology:
    ranks = hosts * each
    links = [Link(rank, ranks + rank // each, inside, delays[0]) for rank in range(ranks)]
    links += [Link(ranks + host, ranks + hosts, nic, delays[1]) for host in range(hosts)]
    return Topology("hosts", ranks, [*map(str, range(ranks + hosts + 1))], links, hosts=hosts)


def _random_flows(ranks: int, count: int) -> Schedule:
    random, builder = np.random.default_rng(0), ScheduleBuilder()
    source = random.integers(ranks, size=count)
    target = (source + random.integers(1, ranks, count)) % ranks
    flows = builder.send(source, target, 0, random.integers(1, 65, count), add=False)
    builder.needs(flows[count // 4 :], random.integers(flows[count // 4 :]))
    return builder.schedule(np.arange(65) / 64)


def _simgrid_cases() -> Iterator[tuple[str, Schedule, float]]:
    # SimGrid has no transfer in flight behind another, so what streams is timed with no latency.
    yield "ring in a shuffled order", algorithms.ring(np.arange(12)[None] * 5 % 12), 0
    yield "hierarchical", algorithms.hierarchical(np.arange(4)[None], 3), 0
    yield "halving-doubling", algorithms.halving_doubling(12), LATENCY
    yield "all-to-all, direct", algorithms.all_to_all(12, pairwise=False), LATENCY
    yield "all-to-all, pairwise", algorithms.all_to_all(12, pairwise=True), LATENCY
    yield "random flows with waits", _random_flows(12, 300), LATENCY


def simgrid(options: argparse.Namespace, faults: Disagreements) -> None:
    columns = {"schedule": 24, "transfers": 0, "ours, µs": 12, "SimGrid, µs": 12, "worst gap": 0}
    table = Table("Simulated, on 3 hosts of 4 ranks that share a NIC", columns)
    size = 3 << 20
    for name, schedule, hop in _simgrid_cases():
        # SimGrid favours short round trips, so all routes are given the same latency.
        topology = _hosts(3, 4, 2 * BANDWIDTH, BANDWIDTH, (hop, 0))
        waits: list[list[int]] = [[] for _ in schedule.transfers]
        for order in (schedule.needs, schedule.follows):
            earlier = np.repeat(np.arange(len(waits)), np.diff(order.starts))
            for first, second in zip(earlier.tolist(), order.successors.tolist(), strict=True):
                waits[second].append(first)
        flows = zip(schedule.transfers.tolist(), schedule.shares * size, waits, strict=True)
        case = {
            "links": [link[:4] for link in topology.links],
            "transfers": [[*flow[:2], round(amount), wait] for flow, amount, wait in flows],
        }
        peer = [options.simgrid_python, str(Path(__file__).with_name("simgrid_peer.py"))]
        theirs = np.array(
            json.loads(subprocess.check_output(peer, input=json.dumps(case), text=True))
        )
        ours = Simulation(schedule, Router(topology)).finish_times(size)
        gap = float(np.abs(ours - theirs).max() / theirs.max())
        table.row(name, len(ours), f"{ours.max() * 1e6:.4f}", f"{theirs.max() * 1e6:.4f}", gap)
        if gap > 1e-6:
            faults.append(f"{name} differs from SimGrid by {gap:.2g}")


def rounds(_options: argparse.Namespace, _faults: Disagreements) -> None:
    sizes = SIZES[::4]
    title = "A double binary tree on 64 ranks: simulated time in rounds ÷ by events"
    table = Table(title, dict.fromkeys(["topology", *map(units.show_size, sizes)], 8))
    for name in ("switch", "torus", "nodes"):
        router, ratios = Router(named(name, 64, BANDWIDTH, LATENCY)), []
        for size in sizes:
            simulation = Simulation(algorithms.double_binary_tree(64, chunks_for(size)), router)
            ratios.append(simulation.seconds_in_rounds(size) / simulation.seconds(size))
        table.row(name, *ratios)


def _uncalibrated_errors(name: str, measured: Measurements) -> np.ndarray:
    """The fastest simulated algorithm, on nominal bandwidths and the default latency."""
    hosts, each, inside, nic = NOMINAL[name]
    rates = units.rate(inside), units.rate(nic or inside)
    network = FixedNetwork(_hosts(hosts, each, *rates, (LATENCY, LATENCY)))
    best = [
        min(network.seconds("allreduce", a, size) for a in network.schedules("allreduce", size))
        for size in measured.sizes
    ]
    return np.abs(np.array(best) / measured.seconds - 1)


def calibration(options: argparse.Namespace, faults: Disagreements) -> None:
    if not options.nccl:
        raise SystemExit("calibration needs --nccl FOLDER")
    columns = [*(f"from row {first}" for first in (1, 2, 3, 4)), "uncalibrated", "from 128 MiB"]
    title = "Median error against measured times, knowing every fourth row, and knowing none"
    table = Table(title, {"table": 14} | dict.fromkeys(columns, 0))
    rows = []

    def show(name: str, errors: list[np.ndarray]) -> None:
        table.row(name, *(f"{np.median(each):.1%}" if len(each) else "" for each in errors))
        if np.median(errors[0]) > 0.04:
            faults.append(f"{name} is more than 4% off")

    for file in sorted(options.nccl.glob("*.csv")):
        measured = read_measurements(file.read_text(), str(file))
        blind = _uncalibrated_errors(file.stem, measured) if file.stem in NOMINAL else np.zeros(0)
        large = blind[measured.sizes[: len(blind)] >= 128 << 20]
        rows.append([*(measured.held_out_errors(4, first) for first in range(4)), blind, large])
        show(file.stem, rows[-1])
    show("all rows", [np.concatenate(column) for column in zip(*rows, strict=True)])


def main() -> None:
    sections = {
        each.__name__: each for each in (quality, latency, time, simgrid, rounds, calibration)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("sections", nargs="+", choices=sections)
    add("--shapes", nargs="*", default=["16,4,4", "64,4,8", "64,4,16"], metavar="N,D,P")
    add("--large", nargs="*", default=["1024,4,8"], help="shapes timed at four counts only")
    add("--stride", type=int, default=1, help="`latency` and `time` take every so many counts")
    add("--runs", type=int, default=1, help="the best of this many counts (default: 1)")
    add("--nccl", type=Path, help="a folder of CSV files with bytes and time_us")
    add("--simgrid-python", default="/usr/bin/python3", help="a Python that can import simgrid")
    options, faults = parser.parse_args(), Disagreements()
    for name in options.sections:
        sections[name](options, faults)
    faults.finish()


if __name__ == "__main__":
    main()
