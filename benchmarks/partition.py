"""Each method's time, cut and peak memory, beside KaMinPar's. Every run is a process of its own.

Reading the graph is not timed. --kaminpar names a Python that has the package `kaminpar`.
`memory` gives what METIS and the graph add to a process's peak, for each edge.
"""

import argparse
import json
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.harness import Table, Timing, describe_machine, parser_for, run_program, timed
from benchmarks.peaks import peak_of, require_linux
from benchmarks.ratios import record
from graphmill.engines.generators import uniform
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


def _own_run(graph: Graph, method: str, parts: int) -> None:
    training = np.zeros(graph.vertices, np.bool_)
    timing = timed(partial(METHODS[method], graph, parts, training, 0))
    # METIS runs in a child.
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(process).ru_maxrss for process in processes)
    homes = timing.answer
    cut = np.count_nonzero(np.repeat(homes, graph.degrees) != homes[graph.targets]) // 2
    print(json.dumps([timing.seconds, int(cut), peak]))


def _metis_bytes(dataset: Dataset, parts: int) -> int:
    """In a new process. METIS runs in it and not in a child, whose idle size would be unknown."""
    with patch("graphmill.engines.partition.methods.run_in_child", lambda work: work()):
        tiny = uniform(10, 16)
        metis_parts(tiny, parts, np.zeros(tiny.vertices, np.bool_), 0)
        Path("/proc/self/clear_refs").write_text("5")
        idle = peak_of(os.getpid())
        metis_parts(dataset.graph, parts, np.zeros(dataset.graph.vertices, np.bool_), 0)
    return peak_of(os.getpid()) - idle


def memory(options: argparse.Namespace) -> None:
    require_linux()
    parts = options.parts[0]
    table = Table(f"METIS's peak, for {parts} parts", {"graph": 60, "bytes an edge": 0})
    for source in options.graphs:
        dataset = Dataset(source, options.work, undirected=True)
        edges = dataset.graph.edges
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            table.row(dataset, round(process.submit(_metis_bytes, dataset, parts).result() / edges))


def compare(source: str, options: argparse.Namespace) -> None:
    dataset = Dataset(source, options.work, undirected=True)
    columns = {"parts": 0, "method": 10, "seconds": 0, "edges cut": 0, "peak GB": 0}
    table = Table(str(dataset), columns)
    for parts in options.parts:
        own = [sys.executable, "-m", "benchmarks.partition", "cut", source, "--work", options.work]
        commands = {method: [*own, "--parts", parts, "--only", method] for method in METHODS}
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
        return _own_run(graph, options.only, options.parts[0])
    print(describe_machine(options.threads))
    if options.section == "memory":
        return memory(options)
    for source in options.graphs:
        compare(source, options)
    return None


if __name__ == "__main__":
    main()
