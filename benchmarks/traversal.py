"""Traversals beside the GAP suite, SciPy, NetworKit and igraph.

pagerank    an iteration in each blocking mode, with its memory and its share of the bandwidth
algorithms  BFS, betweenness from one source, components, SSSP, cores, PageRank to convergence
auto        20 iterations with `auto` against `none`, building included
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from benchmarks.bandwidth import measure_bandwidth
from benchmarks.datasets import Dataset, adjacency, weighted
from benchmarks.harness import (
    Disagreements,
    Table,
    Timing,
    best_of,
    describe_machine,
    parser_for,
    timed,
)
from benchmarks.layouts import layout_bytes
from benchmarks.peers.gap import Gap
from benchmarks.peers.libraries import LIBRARIES, TOLERANCE, Library
from benchmarks.ratios import record
from graphmill.engines.generators import kronecker
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.betweenness import Dependencies
from graphmill.engines.traversal.bfs import bfs
from graphmill.engines.traversal.blocking import BlockingPlan, csr_bytes
from graphmill.engines.traversal.components import components
from graphmill.engines.traversal.cores import cores
from graphmill.engines.traversal.dijkstra import sssp
from graphmill.engines.traversal.pagerank import CpuStepper, PageRankProblem, converge, pagerank
from graphmill.engines.traversal.spmv import Blocking

MODES: tuple[Blocking, ...] = get_args(Blocking)
AUTO_ITERATIONS = 20
# Large enough for every threaded kernel to be loaded before anything is timed.
WARM_UP_SCALE = 16

# For each algorithm: the call that is timed, and the answer in what it returns.
ALGORITHMS: dict[str, tuple[Callable[[Graph, int, BlockingPlan], Any], Callable[[Any], Any]]] = {
    "bfs": (bfs, lambda depths: np.count_nonzero(depths >= 0)),
    "betweenness": (
        lambda graph, source, plan: Dependencies(graph, 1, plan).of(np.array([source])),
        lambda scores: scores,
    ),
    "components": (
        lambda graph, _, plan: components(graph, plan.threads),
        lambda labels: np.count_nonzero(labels == np.arange(len(labels))),
    ),
    "sssp": (
        lambda graph, source, plan: sssp(weighted(graph), source, plan.threads),
        lambda distances: np.count_nonzero(distances < np.inf),
    ),
    "cores": (lambda graph, _, plan: cores(graph, plan.threads), lambda numbers: numbers.sum()),
    "pagerank": (
        lambda graph, _, plan: pagerank(PageRankProblem.on(graph, tolerance=TOLERANCE), plan),
        lambda ranks: ranks.values,
    ),
}
# GAP's PageRank is in float32, and cannot reach the tolerance. The libraries' SSSP is serial.
_NOT_COMPARED = {("GAP", "pagerank"), ("GAP", "cores"), *((name, "sssp") for name in LIBRARIES)}


def agrees(ours: Any, peer: Timing, tolerance: float = 1e-3) -> bool:
    """Programs scale scores differently, so a peer's top scores are compared in proportion."""
    if not isinstance(peer.answer, dict):
        return peer.answer is None or bool(ours == peer.answer)
    theirs, mine = np.array(list(peer.answer.values())), ours[list(peer.answer)]
    return bool(np.allclose(theirs * ours.max(), mine * theirs.max(), rtol=tolerance, atol=0))


def _gap(dataset: Dataset, options: argparse.Namespace) -> Gap:
    return Gap(options.gap.absolute(), dataset, options.threads, options.runs, options.limit)


def _warm_up(options: argparse.Namespace) -> None:
    graph = kronecker(WARM_UP_SCALE)
    for mode in options.modes:
        pagerank(PageRankProblem.on(graph, iterations=1), BlockingPlan(mode, options.threads))
    if options.section == "algorithms":
        for algorithm in options.algorithms:
            for mode in [options.blocking, *options.modes]:
                ALGORITHMS[algorithm][0](
                    graph, int(graph.targets[0]), BlockingPlan(mode, options.threads)
                )


def iteration(sources: list[str], options: argparse.Namespace, wrong: Disagreements) -> None:
    streams = measure_bandwidth(options.threads)
    print(", ".join(f"{name} {rate / 1e9:.1f} GB/s" for name, rate in streams.items()))
    print("Bandwidth share: the layout and three vectors, moved once, against the faster of those.")
    for source in sources:
        _iteration(
            Dataset(source, options.work, undirected=True), max(streams.values()), options, wrong
        )


def _iteration(
    dataset: Dataset, bandwidth: float, options: argparse.Namespace, wrong: Disagreements
) -> None:
    graph, count = dataset.graph, options.iterations
    walk = PageRankProblem.on(graph, iterations=count)
    peers: dict[str, Timing] = {}
    if options.gap:
        whole = _gap(dataset, options).pagerank(count)
        peers["GAP"] = replace(whole, seconds=whole.seconds / count)
    if options.scipy:
        peers["SciPy"] = _scipy_product(graph, walk.initial_contribs, options.runs)
    table = Table(
        f"{dataset}: seconds a PageRank iteration. "
        + " ".join(f"{name} takes {peer}." for name, peer in peers.items()),
        {"mode": 10, "block": 10, "build": 7, "iteration": 0, "none / mode": 0}
        | {f"{name} / mode": 0 for name in peers}
        | {"memory / CSR": 0, "bandwidth share": 0},
    )
    plain = first = None
    for mode in options.modes:
        for block in [None] if mode == "none" else options.block_vertices:
            built = timed(partial(CpuStepper, walk, BlockingPlan(mode, options.threads, block)))
            run = partial(timed, partial(converge, walk, built.answer))
            # Only the first run starts from the walk's own first shares.
            ranks = run().answer.values
            seconds = best_of(options.runs, run).seconds / count
            plain = Timing(seconds) if mode == "none" else plain
            first = ranks if first is None else first
            if np.abs(ranks - first).sum() > 1e-5:
                wrong.append(f"{dataset.name}: {mode} and {options.modes[0]}")
            # GAP drops the rank of isolated vertices, which shifts the early iterations a little.
            if options.gap and not agrees(ranks, peers["GAP"], 0.02):
                wrong.append(f"{dataset.name}: {mode} and GAP")
            for name, peer in peers.items():
                record(f"{dataset.name}, a PageRank iteration, {mode}", name, peer, seconds)
            product = built.answer.spmv
            layout = layout_bytes(product) or csr_bytes(graph)
            table.row(
                *(mode, f"{product.block_vertices:,}", built, seconds),
                plain.against(seconds) if plain else "",
                *(peer.against(seconds) for peer in peers.values()),
                f"{layout / csr_bytes(graph):.2f}x",
                f"{(layout + 3 * walk.out_weights.nbytes) / seconds / bandwidth:.0%}",
            )
            del built, run, product


def _scipy_product(graph: Graph, values: Any, runs: int) -> Timing:
    matrix = adjacency(graph, values.dtype)
    return Timing(best_of(3 * runs, lambda: timed(lambda: matrix @ values)).seconds)


def algorithms(sources: list[str], options: argparse.Namespace, wrong: Disagreements) -> None:
    for source in sources:
        dataset = Dataset(source, options.work, undirected=True)
        with ExitStack() as stack:
            peers: dict[str, Gap | Library] = {"GAP": _gap(dataset, options)} if options.gap else {}
            for name in LIBRARIES:
                if getattr(options, name):
                    library = Library(name, dataset, options.threads, options.runs, options.limit)
                    peers[name] = stack.enter_context(closing(library))
            _algorithms(dataset, peers, options, wrong)


def _algorithms(
    dataset: Dataset,
    peers: dict[str, Gap | Library],
    options: argparse.Namespace,
    wrong: Disagreements,
) -> None:
    graph, plan = dataset.graph, BlockingPlan(options.blocking, options.threads)
    labels = components(graph, options.threads)
    largest = np.flatnonzero(labels == np.bincount(labels).argmax())
    starts = np.random.default_rng(0).choice(largest, options.sources).tolist()
    table = Table(
        f"{dataset}: seconds, the mean over {len(starts)} sources in the largest component.",
        {"algorithm": 11, "ours": 7} | dict.fromkeys(peers, 18),
    )
    for algorithm in options.algorithms:
        call, answer = ALGORITHMS[algorithm]
        rivals = [name for name in peers if (name, algorithm) not in _NOT_COMPARED]
        if algorithm == "sssp":
            weighted(graph)
        timings: dict[str, list[Timing]] = {name: [] for name in ("ours", *rivals)}
        for start in starts if algorithm in ("bfs", "betweenness", "sssp") else starts[:1]:
            ours = best_of(options.runs, partial(timed, partial(call, graph, start, plan)))
            timings["ours"].append(Timing(ours.seconds))
            for name in rivals:
                timings[name].append(peer := peers[name].run(algorithm, start))
                if not agrees(answer(ours.answer), peer):
                    wrong.append(f"{dataset.name}: {algorithm} from {start}, and {name}'s")
        means = {name: _mean(each) for name, each in timings.items()}
        for name in rivals:
            record(f"{dataset.name}, {algorithm}", name, means[name], means["ours"].seconds)
        cells = {
            name: f"{means[name]} ({means[name].against(means['ours'].seconds)})" for name in rivals
        }
        table.row(algorithm, means["ours"], *(cells.get(name, "") for name in peers))


def _mean(timings: list[Timing]) -> Timing:
    seconds = sum(timing.seconds for timing in timings) / len(timings)
    return Timing(seconds, stopped=any(timing.stopped for timing in timings))


def auto(sources: list[str], options: argparse.Namespace, wrong: Disagreements) -> None:
    table = Table(
        f"Seconds for {AUTO_ITERATIONS} PageRank iterations, building included.",
        {"graph": 26, "none": 7, "auto": 7, "chose": 10, "auto / none": 20},
    )
    for source in sources:
        dataset = Dataset(source, options.work)
        plain, chosen = (
            best_of(
                options.runs,
                partial(_from_scratch, dataset.graph, BlockingPlan(mode, options.threads)),
            )
            for mode in ("none", "auto")
        )
        if np.abs(plain.answer.values - chosen.answer.values).sum() > 1e-5:
            wrong.append(f"{dataset.name}: auto and none")
        # Where it chose `none`, the ratio is only noise.
        if chosen.answer.blocking != "none":
            case = f"{dataset.name}, {AUTO_ITERATIONS} iterations, auto"
            record(case, "ours with no blocking", plain, chosen.seconds)
        ratio = chosen.against(plain.seconds) + " (under 0.1 s)" * (plain.seconds < 0.1)
        table.row(dataset.name, plain, chosen, chosen.answer.blocking, ratio)


def _from_scratch(graph: Graph, plan: BlockingPlan) -> Timing:
    # A copy, which has not kept the transpose of an earlier run.
    walk = PageRankProblem.on(replace(graph), iterations=AUTO_ITERATIONS)
    return timed(lambda: pagerank(walk, plan))


def main() -> None:
    sections = {"pagerank": iteration, "algorithms": algorithms, "auto": auto}
    parser = parser_for(__doc__, list(sections))
    add = parser.add_argument
    add("--gap", type=Path, metavar="CHECKOUT", help="of sbeamer/gapbs, built")
    for name in ("scipy", *LIBRARIES):
        add(f"--{name}", action="store_true", help="also time this library")
    add("--modes", nargs="+", choices=MODES, default=MODES, help="for pagerank (default: all)")
    add("--block-vertices", nargs="+", type=int, default=[None], help="for pagerank: sizes to try")
    add("--iterations", type=int, default=5, help="for pagerank: in each run (default: 5)")
    add("--algorithms", nargs="+", choices=list(ALGORITHMS), default=list(ALGORITHMS)[:4])
    add("--blocking", choices=["auto", *MODES], default="auto", help="for algorithms")
    add("--sources", type=int, default=3, help="for algorithms (default: 3)")
    options = parser.parse_args()

    print(describe_machine(options.threads))
    _warm_up(options)
    if options.prepare:
        for source in options.graphs:
            dataset = Dataset(source, options.work, undirected=options.section != "auto")
            print(dataset)
            if options.gap:
                _gap(dataset, options)
        return
    wrong = Disagreements()
    sections[options.section](options.graphs, options, wrong)
    wrong.finish()


if __name__ == "__main__":
    main()
