"""`graphmill doctor`: the GPUs, the versions, and what each stage would use."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from graphmill import terminal
from graphmill.storage.store import Store
from graphmill.tasks.cluster.gpu import paths
from graphmill.tasks.cluster.gpu.diagnostics import Machine, PathStatus, diagnose, diagnose_workers
from graphmill.tasks.runtime.findings import Table, printable
from graphmill.tasks.runtime.terminal import Terminal

_HERE = "this machine"
_UNKNOWN = PathStatus("a worker lacks the plugin, or the graphmill release, that has it")


def report(scheduler: str | None, store: str, as_json: bool) -> None:
    """Exits with 1 if anything is wrong. To have no GPU is not."""
    Terminal().note("checking each GPU path that can run against the CPU")
    workers = diagnose_workers(scheduler, Store.open(store).root) if scheduler else {}
    here = diagnose()
    machines = {_HERE: here, **workers}
    problems = [f"{name}: {each}" for name, found in machines.items() for each in found.problems]
    if as_json:
        others = {address: asdict(worker) for address, worker in workers.items()}
        terminal.print_json({**asdict(here), "workers": others, "problems": problems})
    else:
        terminal.print_tables(_tables(machines, workers or machines))
        if workers and not problems:
            print("Every worker has our versions, and can read and write the store.")
        for problem in problems:
            print(printable(f"problem: {problem}"))
    if problems:
        sys.exit(1)


def _tables(machines: Mapping[str, Machine], working: Mapping[str, Machine]) -> Iterator[Table]:
    rows = [(name, m.host, m.python, m.cores, _gpus(m)) for name, m in machines.items()]
    yield Table("Machines", ["", "host", "Python", "cores", "GPUs"], rows)
    versions = [
        [name, ", ".join(dict.fromkeys(m.versions.get(name) or "–" for m in machines.values()))]
        for name in machines[_HERE].versions
    ]
    yield Table("Versions", ["package", "installed"], versions)
    yield Table(
        "What each stage would use, with --device auto",
        ["stage", "path", "uses", "because"],
        [
            _path_row(path, [m.paths.get(path, _UNKNOWN) for m in working.values()])
            for path in paths.every()
        ],
        "cuGraph's PageRank, BFS, betweenness and triangles are for --engine cugraph. "
        "Other stages use the CPU.",
    )


def _gpus(machine: Machine) -> str:
    if machine.emulated:
        return "the emulator"
    models = "; ".join(dict.fromkeys(machine.installed_gpus))
    visible, installed = len(machine.visible_gpus), len(machine.installed_gpus)
    return f"{visible} visible of {installed}: {models}" if installed else "none"


def _path_row(path: str, statuses: list[PathStatus]) -> list[str]:
    """A path is taken only if every worker can."""
    stage, library = paths.every()[path]
    if reason := next(filter(None, (each.obstacle or each.failure for each in statuses)), None):
        return [stage, path, "not the GPU", reason]
    return [stage, path, f"the GPU, by {paths.LIBRARIES[library]}", "it agrees with the CPU"]
