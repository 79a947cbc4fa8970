"""Leiden beside igraph's, NetworKit's and GVE-Leiden: the kernel's time, and the modularity."""

import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np

from benchmarks import ratios
from benchmarks.datasets import Dataset, edge_list
from benchmarks.harness import (
    Disagreements,
    Table,
    Timing,
    describe_machine,
    find_all,
    parser_for,
    run_graphmill,
    run_program,
    timed,
)
from graphmill.engines.communities.leiden import leiden
from graphmill.engines.communities.quality import measure
from graphmill.engines.graph import Graph

# Ours may fall this far short of igraph's modularity.
TOLERANCE = 0.005
_NETWORKIT_SCRIPT = """
import sys, networkit as nk
nk.setNumberOfThreads(int(sys.argv[2]))
graph = nk.graphio.EdgeListReader(" ", 0).read(sys.argv[1])
found = nk.community.ParallelLeiden(graph).run().getPartition()
nk.community.writeCommunities(found, sys.argv[3])
"""


def over_seeds(graph: Graph, runs: int, find: Callable[[int], Any]) -> Timing:
    """The median time, and the mean modularity."""
    timings = [timed(lambda seed=seed: find(seed)) for seed in range(runs)]
    found = (np.unique(each.answer, return_inverse=True)[1].astype(np.int32) for each in timings)
    modularity = mean(measure(graph, communities).modularity for communities in found)
    return Timing(median(each.seconds for each in timings), modularity)


def by_igraph(graph: Graph, runs: int) -> Timing:
    import igraph

    peer = igraph.Graph(graph.vertices, edge_list(graph))

    def find(seed: int) -> Any:
        random.seed(seed)
        return peer.community_leiden("modularity", n_iterations=2).membership

    return over_seeds(graph, runs, find)


def by_networkit(graph: Graph, runs: int, threads: int) -> Timing:
    import networkit as nk

    nk.setNumberOfThreads(threads)
    peer = nk.Graph(graph.vertices)
    peer.addEdges(tuple(edge_list(graph).T.astype(np.uint64, order="C")))

    def find(seed: int) -> Any:
        nk.setSeed(seed, True)
        return nk.community.ParallelLeiden(peer).run().getPartition().getVector()

    return over_seeds(graph, runs, find)


def by_gve(dataset: Dataset, checkout: Path, threads: int) -> Timing:
    """Its program repeats the search, and reports the mean time. Its threads are compiled in."""

    def write(folder: Path) -> None:
        graph = dataset.graph
        header = "%%MatrixMarket matrix coordinate pattern general\n"
        header += f"{graph.vertices} {graph.vertices} {graph.edges}"
        np.savetxt(folder / "graph.mtx", edge_list(graph) + 1, "%d", header=header, comments="")

    output = run_program([checkout / "leiden", dataset.kept("mtx", write) / "graph.mtx"], threads)
    if int(find_all(r"OMP_NUM_THREADS=(\d+)", output or "")[0]) != threads:
        raise RuntimeError(f"GVE-Leiden must be compiled with -DMAX_THREADS={threads}")
    pattern = r"^\{([\d.]+)ms.* ([\d.]+) modularity.*leidenStaticOmp"
    ((milliseconds, modularity),) = find_all(pattern, output or "")
    return Timing(float(milliseconds) / 1000, float(modularity))


def whole_commands(dataset: Dataset, runs: int, threads: int) -> tuple[Timing, Timing]:
    """Ours and a NetworKit script, each from a text file to a file of communities."""
    text, ours, theirs = dataset.text_file(), [], []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as store:
            command = ("communities", text, "--store", store, "--threads", threads)
            script = [sys.executable, "-c", _NETWORKIT_SCRIPT, text, threads, f"{store}/found"]
            ours.append(timed(lambda command=command: run_graphmill(*command)).seconds)
            theirs.append(timed(lambda script=script: run_program(script, threads)).seconds)
    return Timing(min(ours)), Timing(min(theirs))


def main() -> None:
    parser = parser_for(__doc__, ["leiden"])
    parser.add_argument("--igraph", action="store_true")
    parser.add_argument("--networkit", action="store_true")
    parser.add_argument("--gve", type=Path, help="its checkout, with main.cxx built as `leiden`")
    options, wrong = parser.parse_args(), Disagreements()
    runs, threads = options.runs, options.threads
    print(describe_machine(threads))
    for source in options.graphs:
        dataset = Dataset(source, options.work, undirected=True)
        graph = dataset.graph
        leiden(graph, iterations=1)
        ours, once = (
            over_seeds(
                graph,
                runs,
                lambda seed, n=n, g=graph: leiden(g, iterations=n, seed=seed, threads=threads),
            )
            for n in (None, 1)
        )
        peers = {}
        if options.igraph:
            peers["igraph"] = by_igraph(graph, runs)
            if ours.answer < (1 - TOLERANCE) * peers["igraph"].answer:
                wrong.append(f"{dataset.name}: our modularity is too far below igraph's")
        if options.networkit:
            peers["NetworKit"] = by_networkit(graph, runs, threads)
        if options.gve:
            peers["GVE-Leiden"] = by_gve(dataset, options.gve, threads)
        table = Table(str(dataset), {"program": 26, "seconds": 7, "modularity": 6, "÷ ours": 7})
        for name, timing in {"graphmill": ours, "--iterations 1": once, **peers}.items():
            table.row(name, timing, f"{timing.answer:.4f}", timing.against(ours.seconds))
        for name, timing in peers.items():
            ratios.record(f"Leiden, {dataset.name}", name, timing, ours.seconds)
        if options.networkit:
            command, script = whole_commands(dataset, min(runs, 3), threads)
            table.row("graphmill, whole command", command, "", "")
            table.row("NetworKit, whole script", script, "", script.against(command.seconds))
            ratios.record(f"Leiden, {dataset.name}, whole", "NetworKit", script, command.seconds)
    wrong.finish()


if __name__ == "__main__":
    main()
