"""Each method's time, cut and peak memory, beside KaMinPar's. Every run is a process of its own.

Reading the graph is not timed. --kaminpar names a Python that has the package `kaminpar`.
`memory` gives METIS's peak for each edge, above its peak on a tiny graph.
"""

import argparse
import json
import resource
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.harness import (
    Command,
    Table,
    Timing,
    describe_machine,
    parser_for,
    run_program,
    timed,
)
from benchmarks.ratios import record
from graphmill.engines.graph import Graph
from graphmill.engines.partition import metis_parts, multilevel_parts

METHODS = {"metis": metis_parts, "multilevel": multilevel_parts}
_KAMINPAR = """
import json, resource, sys, time, kaminpar
file, parts, threads = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
graph = kaminpar.load_graph(file, kaminpar.GraphFileFormat.PARHIP)
partitioner, start = kaminpar.KaMinPar(threads, kaminpar.default_context()), time.perf_counter()
found = partitioner.compute_partition(graph, parts, 0.03)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([seconds, kaminpar.edge_cut(graph, found), peak]))
"""


def _write_parhip(graph: Graph, folder: Path) -> None:
    """A header of three words, where each row starts in the file, and then the rows."""
    starts = 8 * (3 + graph.vertices + 1 + graph.offsets)
    words = [np.array([3, graph.vertices, graph.arcs]), starts, graph.targets]
    np.concatenate(words, dtype=np.int64).tofile(folder / "graph.parhip")


def _own_run(graph: Graph, method: str, parts: int, section: str) -> None:
    training = np.zeros(graph.vertices, np.bool_)
    timing = timed(partial(METHODS[method], graph, parts, training, 0))
    # METIS runs in a child.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if section == "cut":
        peak = max(peak, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    homes = timing.answer
    cut = np.count_nonzero(np.repeat(homes, graph.degrees) != homes[graph.targets]) // 2
    print(json.dumps([timing.seconds, int(cut), peak]))


def _own_command(section: str, source: str, work: Path, parts: int, method: str) -> Command:
    program = [sys.executable, "-m", "benchmarks.partition", section, source]
    return [*program, "--work", work, "--parts", parts, "--only", method]


def _metis_peak(source: str, options: argparse.Namespace) -> int:
    command = _own_command("memory", source, options.work, options.parts[0], "metis")
    return 1024 * int(json.loads(str(run_program(command, options.threads)).splitlines()[-1])[-1])


def memory(options: argparse.Namespace) -> None:
    # The first run may also have made the graph, so the second counts.
    sources = ["uniform:6", *options.graphs]
    idle, *peaks = ([_metis_peak(source, options) for _ in range(2)][-1] for source in sources)
    table = Table(f"METIS's peak, for {options.parts[0]} parts", {"graph": 60, "bytes an edge": 0})
    for source, peak in zip(options.graphs, peaks, strict=True):
        dataset = Dataset(source, options.work, undirected=True)
        table.row(dataset, round((peak - idle) / dataset.graph.edges))


def compare(source: str, options: argparse.Namespace) -> None:
    dataset = Dataset(source, options.work, undirected=True)
    columns = {"parts": 0, "method": 10, "seconds": 0, "edges cut": 0, "peak GB": 0}
    table = Table(str(dataset), columns)
    for parts in options.parts:
        commands = {
            name: _own_command("cut", source, options.work, parts, name) for name in METHODS
        }
        if options.kaminpar:
            file = dataset.kept("parhip", partial(_write_parhip, dataset.graph)) / "graph.parhip"
            commands["KaMinPar"] = [options.kaminpar, "-c", _KAMINPAR, file, parts, options.threads]
        seconds = {}
        for name, command in commands.items():
            tries = 1 if name == "metis" else options.runs
            outputs = (str(run_program(command, options.threads)) for _ in range(tries))
            seconds[name], cut, peak = min(json.loads(o.splitlines()[-1]) for o in outputs)
            table.row(parts, name, seconds[name], cut / dataset.graph.edges, peak * 1024 / 1e9)
        for name in seconds.keys() - {"multilevel"}:
            case = f"{dataset.name}, {parts} parts, multilevel"
            record(case, name, Timing(seconds[name]), seconds["multilevel"])


def main() -> None:
    parser = parser_for(__doc__, ["cut", "memory"])
    parser.add_argument("--parts", nargs="+", type=int, default=[8])
    parser.add_argument("--kaminpar", type=Path, metavar="PYTHON")
    parser.add_argument("--only", choices=list(METHODS), help="run one, and print its figures")
    options = parser.parse_args()
    if options.only:
        graph = Dataset(options.graphs[0], options.work, undirected=True).graph
        return _own_run(graph, options.only, options.parts[0], options.section)
    print(describe_machine(options.threads))
    if options.section == "memory":
        return memory(options)
    for source in options.graphs:
        compare(source, options)
    return None


if __name__ == "__main__":
    main()
