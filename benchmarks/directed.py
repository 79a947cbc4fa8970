"""Directed censuses beside igraph's motifs_randesu, which runs on one thread.

GRAPH is a text file of arcs between integers, which graphmill reads as directed.

triads   the 13 connected triads
motifs   the 199 connected classes of 4 vertices
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import igraph

from benchmarks.datasets import Dataset
from benchmarks.harness import (
    Disagreements,
    Table,
    Timing,
    best_of,
    describe_machine,
    parser_for,
    run_graphmill,
    run_program,
    timed,
)
from benchmarks.ratios import record
from graphmill.engines.graph import Graph
from graphmill.engines.mining.census import directed_motifs, triads
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.job import plan_job, short_name
from graphmill.engines.mining.ranked import RankedGraph

PEER = Path(__file__).parent / "peers" / "igraph_census.py"
SIZES = {"triads": 3, "motifs": 4}


def _counter(graph: Graph, size: int, threads: int) -> PatternCounter:
    ranked = RankedGraph.of(graph, directed=True)
    if size == 3:
        job = plan_job(ranked, {}, triads=True)
    else:
        job = plan_job(ranked, {}, motifs=size, by_direction=True)
    return PatternCounter(job, ranked, threads=threads)


def _count(counter: PatternCounter) -> dict[str, int]:
    totals = counter.job.totals(counter.run(range(counter.job.chunks)))
    return {short_name(name): count for name, count in totals.items()}


def _command(source: str, section: str, threads: int) -> dict[str, int]:
    """From the file to the counts, with an empty store."""
    request = ["--triads"] if section == "triads" else ["--motifs", "4", "--by-direction"]
    cluster = ["--device", "cpu", "--workers", "1", "--threads", str(threads)]
    with tempfile.TemporaryDirectory() as store:
        summary = run_graphmill("mine", source, "--directed", *request, "--store", store, *cluster)
    return dict(summary["metrics"][section])


def _igraph(source: str, size: int, options: argparse.Namespace) -> tuple[Timing, Timing]:
    """The census alone, and the whole program."""
    command = [sys.executable, str(PEER), source, str(size)]

    def run() -> Timing:
        timing = timed(lambda: run_program(command, options.threads, options.limit))
        return timing if timing.answer else Timing(options.limit, stopped=True)

    whole = best_of(options.runs, run)
    if whole.stopped:
        return whole, whole
    printed = json.loads(whole.answer.splitlines()[-1])
    return Timing(printed["seconds"], printed["counts"]), whole


def _by_name(counts: Sequence[int], size: int) -> dict[str, int]:
    """igraph's counts under our names for the classes."""
    patterns = triads() if size == 3 else directed_motifs(size)
    return {n: counts[igraph.Graph(p.arcs, directed=True).isoclass()] for n, p in patterns.items()}


def census(source: str, options: argparse.Namespace, wrong: Disagreements) -> None:
    dataset, size, threads = Dataset(source, options.work), SIZES[options.section], options.threads
    counter = _counter(dataset.graph, size, threads)
    if options.prepare:
        return
    kernel = best_of(options.runs, lambda: timed(lambda: _count(counter)))
    prepared = best_of(
        options.runs, lambda: timed(lambda: _count(_counter(dataset.graph, size, threads)))
    )
    whole = best_of(options.runs, lambda: timed(lambda: _command(source, options.section, threads)))
    peer, peer_whole = _igraph(source, size, options)

    if whole.answer != kernel.answer:
        wrong.append(f"{dataset.name}: the command gives {whole.answer}, not {kernel.answer}")
    for name, count in ({} if peer.stopped else _by_name(peer.answer, size)).items():
        if count != kernel.answer[name]:
            wrong.append(f"{dataset.name}, {name}: ours {kernel.answer[name]}, igraph {count}")
    case = "triads" if size == 3 else "directed 4-vertex motifs"
    table = Table(
        f"{dataset}, {case}: {sum(kernel.answer.values()):,} connected subgraphs. Seconds.",
        {"timed": 30, "ours": 7, "igraph": 7, "igraph / ours": 0},
    )
    for part, ours, theirs in (
        ("kernel", kernel, peer),
        ("with our ordering and planning", prepared, peer),
        ("whole command", whole, peer_whole),
    ):
        table.row(part, ours, theirs, theirs.against(ours.seconds))
        record(f"{dataset.name}, {case}, {part}", "igraph", theirs, ours.seconds)


def main() -> None:
    options = parser_for(__doc__, list(SIZES)).parse_args()
    print(describe_machine(options.threads))
    wrong = Disagreements()
    for source in options.graphs:
        census(source, options, wrong)
    wrong.finish()


if __name__ == "__main__":
    main()
