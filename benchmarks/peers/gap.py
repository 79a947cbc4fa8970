"""The GAP Benchmark Suite (sbeamer/gapbs), with its programs built in its root."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import Dataset, weighted
from benchmarks.harness import Command, Timing, find_all, run_program

# GAP leaves the width of its buckets to the user, so it gets the best of these.
_DELTAS = (1, 4, 32, 1024)


class Gap:
    """Each time is the best of the trials that a program reports, without reading the graph."""

    def __init__(self, root: Path, dataset: Dataset, threads: int, runs: int, limit: float) -> None:
        self._root, self._threads, self._runs, self._limit = root, threads, runs, limit

        def write(folder: Path) -> None:
            graph = dataset.graph
            with open(folder / "graph.sg", "wb") as file:
                file.write(struct.pack("<?qq", False, graph.arcs, graph.vertices))
                graph.offsets.tofile(file)
                graph.targets.tofile(file)

        def write_weighted(folder: Path) -> None:
            graph = weighted(dataset.graph)
            with open(folder / "graph.wsg", "wb") as file:
                file.write(struct.pack("<?qq", False, graph.arcs, graph.vertices))
                graph.offsets.tofile(file)
                np.stack([graph.targets, graph.weights], 1, dtype="i4", casting="unsafe").tofile(
                    file
                )

        self._file = dataset.kept("gap", write) / "graph.sg"
        self._weighted = lambda: dataset.kept("gap-weighted", write_weighted) / "graph.wsg"

    def pagerank(self, iterations: int) -> Timing:
        return self._run("pr_spmv", ["-i", iterations, "-t", 0], _top_scores)

    def run(self, algorithm: str, source: int) -> Timing:
        if algorithm == "bfs":
            return self._run("bfs", ["-r", source], _number(r"Tree has (\d+) nodes"))
        if algorithm == "components":
            return self._run("cc", [], _number(r"There are (\d+) components"))
        if algorithm == "sssp":
            reached = _number(r"SSSP Tree reaches (\d+) nodes")
            tries = (self._run("sssp", ["-r", source, "-d", d], reached) for d in _DELTAS)
            return min(tries, key=lambda timing: timing.seconds)
        timing = self._run("bc", ["-r", source, "-i", 1], _top_scores)
        if timing.answer:
            # GAP credits the source with its own paths.
            timing.answer.pop(source, None)
        return timing

    def _run(self, program: str, options: Command, answer: Callable[[str], Any]) -> Timing:
        file = self._weighted() if program == "sssp" else self._file
        command = [self._root / program, "-f", file, "-n", self._runs, "-a", *options]
        output = run_program(command, self._threads, self._limit * self._runs)
        if output is None:
            return Timing(self._limit, stopped=True)
        return Timing(min(map(float, find_all(r"^Trial Time:\s*(\S+)", output))), answer(output))


def _top_scores(output: str) -> dict[int, float]:
    return {int(vertex): float(score) for vertex, score in find_all(r"^(\d+):(\S+)$", output)}


def _number(pattern: str) -> Callable[[str], int]:
    return lambda output: int(find_all(pattern, output)[0])
