"""The GAP Benchmark Suite (sbeamer/gapbs), with pr_spmv, bfs, bc and cc built in its root."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.datasets import Dataset
from benchmarks.harness import Command, Timing, find_all, run_program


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

        self._file = dataset.kept("gap", write) / "graph.sg"

    def pagerank(self, iterations: int) -> Timing:
        return self._run("pr_spmv", ["-i", iterations, "-t", 0], _top_scores)

    def run(self, algorithm: str, source: int) -> Timing:
        if algorithm == "bfs":
            return self._run("bfs", ["-r", source], _number(r"Tree has (\d+) nodes"))
        if algorithm == "components":
            return self._run("cc", [], _number(r"There are (\d+) components"))
        timing = self._run("bc", ["-r", source, "-i", 1], _top_scores)
        if timing.answer:
            # GAP credits the source with its own paths.
            timing.answer.pop(source, None)
        return timing

    def _run(self, program: str, options: Command, answer: Callable[[str], Any]) -> Timing:
        command = [self._root / program, "-f", self._file, "-n", self._runs, "-a", *options]
        output = run_program(command, self._threads, self._limit * self._runs)
        if output is None:
            return Timing(self._limit, stopped=True)
        return Timing(min(map(float, find_all(r"^Trial Time:\s*(\S+)", output))), answer(output))


def _top_scores(output: str) -> dict[int, float]:
    return {int(vertex): float(score) for vertex, score in find_all(r"^(\d+):(\S+)$", output)}


def _number(pattern: str) -> Callable[[str], int]:
    return lambda output: int(find_all(pattern, output)[0])
