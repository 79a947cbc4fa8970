"""The C++ miners. Their times are those that they print for the search alone.

Much of a miner's speed hangs on the order of the vertices and on which of its programs is run, so
each offers several attempts at a pattern, and the fastest counts.
"""

import re
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.datasets import Dataset, adjacency, edge_list
from benchmarks.harness import Command, Timing, best_of, find_all, run_program, timed
from graphmill.engines.graph import Graph
from graphmill.engines.mining.pattern import Pattern, parse_pattern

CENSUS = "4-motifs"
ORDERS = ("falling", "rising", "given")
# GraphMiner's programs for each case, less those that lose by a wide margin, and their arguments.
_GRAPHMINER = {
    CENSUS: (["motif_omp_formula"], ["4"]),
    "triangle": (["tc_omp_simd", "tc_omp_base"], []),
    "4-clique": (["clique_omp_base"], ["4"]),
    "5-clique": (["clique_omp_base"], ["5"]),
    "diamond": (["sgl_omp_cmap", "sgl_omp_bj"], ["diamond"]),
    "4-cycle": (["sgl_omp_bj"], ["rectangle"]),
    "house": (["sgl_omp_bj"], ["house"]),
    "pentagon": (["sgl_omp_cmap"], ["pentagon"]),
}
_NUMBER = r"([0-9.e+-]+)"


@dataclass(frozen=True)
class Attempt:
    label: str
    command: Command
    read: Callable[[str], Timing]


def fastest(
    attempts: Iterable[Attempt], threads: int, runs: int, limit: float
) -> tuple[str, Timing]:
    """Try each attempt, for no longer than the best so far took, and then repeat the best."""

    def run(attempt: Attempt, limit: float) -> Timing:
        output = run_program(attempt.command, threads, limit)
        return Timing(limit, stopped=True) if output is None else attempt.read(output)

    finished, patience = [], limit
    for attempt in attempts:
        whole = timed(partial(run, attempt, patience))
        if not whole.answer.stopped:
            finished.append((whole.answer, attempt))
            patience = min(patience, 1.1 * whole.seconds + 0.2)
    if not finished:
        return "stopped", Timing(limit, stopped=True)
    first, winner = min(finished, key=lambda entry: entry[0].seconds)
    timings = chain([first], (run(winner, limit) for _ in range(runs)))
    return winner.label, best_of(runs, timings.__next__)


def _reader(
    seconds: str, counts: str, convert: Callable[[list[int]], list[int]] = list
) -> Callable[[str], Timing]:
    """Counts come sorted, since every program has its own order for a census."""

    def read(output: str) -> Timing:
        answer = sorted(convert([int(count) for count in find_all(counts, output)]))
        return Timing(float(find_all(seconds + _NUMBER, output)[-1]), answer)

    return read


def _converted(
    dataset: Dataset, peer: str, order: str, write: Callable[[Graph, Path], object]
) -> Path:
    """The peer's copy of the graph, its vertices as given or renumbered by degree."""

    def convert(folder: Path) -> None:
        graph = dataset.graph
        if order != "given":
            keys = graph.degrees if order == "rising" else -graph.degrees
            ranks = np.argsort(np.argsort(keys, kind="stable"))
            graph = Graph.from_edges(graph.vertices, ranks[graph.sources()], ranks[graph.targets])
        write(graph, folder)

    return dataset.kept(f"{peer}-{order}", convert)


def _matrix(pattern: Pattern) -> str:
    return "".join(str(int(v in row)) for row in pattern.neighbours for v in range(pattern.size))


def graphminer(root: Path, dataset: Dataset, case: str, threads: int) -> Iterator[Attempt]:
    """chenxuhao/GraphMiner, with its OpenMP programs in bin/. It knows a fixed set of patterns."""
    if case not in _GRAPHMINER:
        return
    programs, arguments = _GRAPHMINER[case]
    read = _reader(r"^runtime.* = ", r"^(?:(?:total_)?num\S* =|pattern \d+:) (\d+)")
    for program in programs:
        for order in ORDERS:
            prefix = _converted(dataset, "graphminer", order, _write_graphminer) / "graph"
            yield Attempt(f"{program}, {order}", [root / "bin" / program, prefix, *arguments], read)


def _write_graphminer(graph: Graph, folder: Path) -> None:
    # After the sizes: the bytes of a vertex, an offset and two labels; last, no features or labels.
    meta = f"{graph.vertices}\n{graph.arcs}\n4 8 1 2\n{graph.degrees.max()}\n0\n0\n0\n"
    (folder / "graph.meta.txt").write_text(meta)
    graph.offsets.tofile(folder / "graph.vertex.bin")
    graph.targets.tofile(folder / "graph.edge.bin")


def graphset(root: Path, dataset: Dataset, case: str, threads: int) -> Iterator[Attempt]:
    """sth1997/GraphSet, with its CPU programs in build/bin/. It miscounts some patterns."""
    arguments: list[Any]
    if case == CENSUS:
        program, arguments = "motif_counting_test", [4]
    elif (pattern := parse_pattern(case)).is_clique:
        program, arguments = "clique_test", [pattern.size]
    else:
        program, arguments = "pm_test", [pattern.size, _matrix(pattern)]
    counts = _induced_census if case == CENSUS else list
    read = _reader("^Counting time cost: ", r"^[Aa]ns: (\d+)", counts)
    for order in ORDERS:
        file = _converted(dataset, "graphset", order, _write_graphset) / "graph.g"
        yield Attempt(f"{program}, {order}", [root / "build/bin" / program, file, *arguments], read)


def _induced_census(counts: list[int]) -> list[int]:
    """GraphSet's census is edge-induced."""
    cliques, diamonds, tailed, stars, cycles, paths = counts
    diamonds -= 6 * cliques
    cycles -= diamonds + 3 * cliques
    tailed -= 4 * diamonds + 12 * cliques
    stars -= tailed + 2 * diamonds + 4 * cliques
    paths -= 2 * tailed + 4 * cycles + 6 * diamonds + 12 * cliques
    return [cliques, diamonds, tailed, stars, cycles, paths]


def _write_graphset(graph: Graph, folder: Path) -> None:
    # Its cost model wants the triangles.
    upper = sparse.triu(adjacency(graph, np.int64), format="csr")
    triangles = int((upper @ upper).multiply(upper).sum())

    def header(checksum: int) -> bytes:
        sizes = graph.vertices, graph.arcs, graph.degrees.max()
        return struct.pack("<i4xqIIq", *sizes, checksum, triangles)

    checksum = -sum(struct.unpack("<8I", header(0))) % 2**32
    arrays = graph.offsets.tobytes() + graph.targets.tobytes()
    (folder / "graph.g").write_bytes(header(checksum) + arrays)


def arbcount(root: Path, dataset: Dataset, case: str, threads: int) -> Iterator[Attempt]:
    """Arb-Count, as ParAlg/gbbs builds it under bazel-bin/. It orders the graph itself."""
    if case == CENSUS or not (pattern := parse_pattern(case)).is_clique:
        return
    program = root / "bazel-bin/benchmarks/CliqueCounting/Clique_main"
    file = _converted(dataset, "arbcount", "given", _write_arbcount) / "graph.adj"
    read = _reader("### Count Running Time: ", r"^count: (\d+)")
    for order in ("DEGREE", "KCORE", "GOODRICHPSZONA"):
        options = ["-s", "-rounds", "1", "-k", str(pattern.size), "--directType", order]
        yield Attempt(order.lower(), [program, *options, file], read)


def _write_arbcount(graph: Graph, folder: Path) -> None:
    numbers = np.r_[graph.vertices, graph.arcs, graph.offsets[:-1], graph.targets].tolist()
    (folder / "graph.adj").write_text("\n".join(["AdjacencyGraph", *map(str, numbers), ""]))


def graphmini(root: Path, dataset: Dataset, case: str, threads: int) -> Iterator[Attempt]:
    """juelinl/GraphMini, with `prep` and `run` in build/bin/. Only for 5 or more vertices."""
    if case == CENSUS or (pattern := parse_pattern(case)).size < 5 or pattern.is_clique:
        return

    def write(graph: Graph, folder: Path) -> None:
        np.savetxt(folder / "snap.txt", edge_list(graph), "%d")
        run_program([root / "build/bin/prep", folder], threads)

    def generate(folder: Path) -> None:
        # `run` builds a program for the pattern and starts it, unless the experiment's number is
        # one that it skips.
        options = ["edge_iep", "costmodel", "nested_rt", "--exp_id=93"]
        run_program([root / "build/bin/run", "graph", data, "p", _matrix(pattern), *options], 1)
        shutil.move(root / "plan/93", folder / "runner")

    def read(output: str) -> Timing:
        ((number, unit),) = find_all(r"Execution Time: ([0-9.e+-]+?)(ms|s|min|h)\b", output)
        seconds = float(number) * {"ms": 1e-3, "s": 1, "min": 60, "h": 3600}[unit]
        return Timing(seconds, [int(find_all(r"Result: (\d+)", output)[0])])

    data = _converted(dataset, "graphmini", "given", write)
    runner = dataset.kept("graphmini-" + re.sub(r"\W", "_", case), generate) / "runner"
    for order, reorder in (("falling", "true"), ("given", "false")):
        yield Attempt(order, [runner, 0, data, threads, reorder], read)


MINERS = {miner.__name__: miner for miner in (graphminer, graphset, arbcount, graphmini)}
