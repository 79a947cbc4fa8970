"""Loading an edge list: whole processes and their peak memory, beside NetworKit's reader.

    python -m benchmarks.load EDGES.txt --work DIR [--networkit]

EDGES.txt holds two non-negative integers a line, with one space between. The large input is
disjoint copies of it, made once in the work folder. Every run has a new store, so it includes
hashing the input, and writing and publishing the output.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from benchmarks.harness import GRAPHMILL, Disagreements, Table, Timing, describe_machine
from benchmarks.peaks import watched
from benchmarks.ratios import record

CASES = ("shuffled", "large")
PEER = "NetworKit, reading only"

NETWORKIT = """
import json, sys, networkit
graph = networkit.graphio.EdgeListReader(" ", 0).read(sys.argv[1])
print(json.dumps({"edges": graph.numberOfEdges() - graph.numberOfSelfLoops()}))
"""


@dataclass(frozen=True)
class Run:
    """`peak` is the most bytes that any one process held."""

    seconds: float
    peak: int
    processes: int
    edges: int


def measure(command: list[str]) -> Run:
    run = watched(command)
    answer = json.loads(run.output)
    return Run(run.seconds, max(run.peaks), len(run.peaks), answer.get("metrics", answer)["edges"])


def run_load(edges: Path, options: argparse.Namespace) -> Run:
    with tempfile.TemporaryDirectory(dir=options.work) as store:
        limits = ["--workers", str(options.workers), "--memory-limit", options.memory_limit]
        return measure([*GRAPHMILL, "load", str(edges), "--store", store, "--json", *limits])


def derived(
    source: Path, name: str, work: Path, parts: Callable[[NDArray[Any]], Iterable[NDArray[Any]]]
) -> Path:
    """A file made from the source's edges, the first time that it is asked for."""
    path = work / f"{source.stem}-{source.stat().st_size}-{name}.txt"
    if not path.exists():
        table = csv.read_csv(
            source, csv.ReadOptions(column_names=["src", "dst"]), csv.ParseOptions(delimiter=" ")
        )
        with open(partial_path := path.with_suffix(".partial"), "wb") as file:
            for ends in parts(np.stack(table.columns)):
                options = csv.WriteOptions(include_header=False, delimiter=" ")
                csv.write_csv(pa.table(list(ends), table.column_names), file, options)
        shutil.move(partial_path, path)
        os.sync()  # Or the runs would wait on this file's way to the disk.
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("edges", type=Path)
    add("--work", type=Path, required=True, help="holds the stores and the derived inputs")
    add("--cases", nargs="*", choices=CASES, default=CASES, help="beside the plain load")
    add("--networkit", action="store_true", help="also time its reader")
    add("--copies", type=int, default=10, help="in the large input (default: 10)")
    add("--memory-limit", default="2GB", help="of each worker (default: 2GB)")
    add("--workers", type=int, default=2, help="(default: 2)")
    add("--runs", type=int, default=3, help="the best of this many counts (default: 3)")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    source, work, copies = options.edges, options.work, options.copies

    cases: dict[str, tuple[Callable[[], Run], int]] = {
        "graphmill": (partial(run_load, source, options), 1)
    }
    if options.networkit:
        command = [sys.executable, "-c", NETWORKIT, str(source)]
        cases[PEER] = (partial(measure, command), 1)
    if "shuffled" in options.cases:
        mixed = derived(
            source, "shuffled", work, lambda e: [np.random.default_rng(0).permutation(e, 1)]
        )
        cases["graphmill, lines shuffled"] = (partial(run_load, mixed, options), 1)
    if "large" in options.cases:
        large = derived(
            source, f"x{copies}", work, lambda e: (e + n * (e.max() + 1) for n in range(copies))
        )
        cases[f"graphmill, {copies} copies"] = (partial(run_load, large, options), copies)

    print(describe_machine(options.workers))
    columns = ["edges", "seconds", "over graphmill's", "peak GB a process", "processes"]
    table = Table(f"Loading {source.name}", {"case": 26} | dict.fromkeys(columns, 11))
    base, disagreements = None, Disagreements()
    for name, (run, times) in cases.items():
        runs = [run() for _ in range(options.runs)]
        best = min(runs, key=lambda each: each.seconds)
        base = base or best
        ratio, peak = f"{best.seconds / base.seconds:.2f}x", max(each.peak for each in runs) / 1e9
        table.row(name, f"{best.edges:,}", best.seconds, ratio, peak, best.processes)
        if best.edges != times * base.edges:
            disagreements.append(f"{name}: {best.edges:,} edges, not {times * base.edges:,}")
        elif name == PEER:
            record(f"{source.name}, whole processes", PEER, Timing(best.seconds), base.seconds)
    disagreements.finish()


if __name__ == "__main__":
    main()
