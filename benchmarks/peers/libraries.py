"""NetworKit and igraph, each in a process of its own so that a slow call can be stopped."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.datasets import Dataset, edge_list
from benchmarks.harness import Timing, best_of, timed
from graphmill.engines.graph import Graph

# igraph's PageRank has this tolerance built in, so every side converges to it.
TOLERANCE = 1e-10

# For each algorithm: the call that is timed, given a source, and the answer in what it returns.
Calls = dict[str, tuple[Callable[[int], Any], Callable[[Any], Any]]]


def _top_scores(scores: list[float]) -> dict[int, float]:
    return {int(vertex): scores[vertex] for vertex in np.argsort(scores)[:-6:-1]}


def _igraph_calls(graph: Graph, threads: int) -> Calls:
    import igraph

    peer = igraph.Graph(graph.vertices, edge_list(graph))
    return {
        "pagerank": (lambda _: peer.pagerank(), _top_scores),
        "bfs": (lambda source: peer.distances(source)[0], lambda hops: np.isfinite(hops).sum()),
        "betweenness": (lambda source: peer.betweenness(sources=[source]), _top_scores),
        "components": (lambda _: peer.connected_components(), len),
        "cores": (lambda _: peer.coreness(), sum),
        "transitivity": (lambda _: peer.transitivity_undirected(), float),
    }


def _networkit_calls(graph: Graph, threads: int) -> Calls:
    import networkit as nk

    nk.setNumberOfThreads(threads)
    peer = nk.Graph(graph.vertices)
    peer.addEdges(tuple(edge_list(graph).T.astype(np.uint64, order="C")))

    def pagerank(_: int) -> Any:
        ranks = nk.centrality.PageRank(peer, tol=TOLERANCE)
        ranks.norm = nk.centrality.Norm.L1_NORM
        return ranks.run()

    def betweenness(source: int) -> Any:
        # It draws its own source, so there is no answer to compare. This seed makes it draw one
        # that is not isolated.
        for seed in range(1000):
            nk.setSeed(seed, False)
            if peer.degree(nk.graphtools.randomNode(peer)):
                nk.setSeed(seed, False)
                break
        return nk.centrality.EstimateBetweenness(peer, 1).run()

    return {
        "pagerank": (pagerank, lambda done: _top_scores(done.scores())),
        "bfs": (
            lambda source: nk.distance.BFS(peer, source, storePaths=False).run(),
            lambda done: np.count_nonzero(np.array(done.getDistances()) < graph.vertices),
        ),
        "betweenness": (betweenness, lambda _: None),
        "components": (
            lambda _: nk.components.ConnectedComponents(peer).run(),
            lambda done: done.numberOfComponents(),
        ),
        "cores": (
            lambda _: nk.centrality.CoreDecomposition(peer).run(),
            lambda done: int(sum(done.scores())),
        ),
    }


LIBRARIES = {"networkit": _networkit_calls, "igraph": _igraph_calls}


class Library:
    """Building the library's graph is neither timed nor limited."""

    def __init__(self, name: str, dataset: Dataset, threads: int, runs: int, limit: float) -> None:
        self._setup, self._limit = (name, dataset, threads, runs), limit
        self._server: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def run(self, algorithm: str, source: int) -> Timing:
        if self._server is None:
            context = multiprocessing.get_context("spawn")
            near, far = context.Pipe()
            process = context.Process(target=_serve, args=(far, *self._setup), daemon=True)
            process.start()
            far.close()
            self._server = process, near
            near.recv()
        pipe = self._server[1]
        pipe.send((algorithm, source))
        # The first message says that one run has ended.
        if not pipe.poll(self._limit):
            self.close()
            return Timing(self._limit, stopped=True)
        while (message := pipe.recv()) is None:
            pass
        return Timing(*message)

    def close(self) -> None:
        if self._server:
            self._server[0].kill()
            self._server[0].join()
            self._server = None


def _serve(pipe: Connection, name: str, dataset: Dataset, threads: int, runs: int) -> None:
    calls = LIBRARIES[name](dataset.graph, threads)
    pipe.send(None)

    def measure() -> Timing:
        timing = timed(lambda: call(source))
        pipe.send(None)
        return timing

    while True:
        algorithm, source = pipe.recv()
        call, answer = calls[algorithm]
        best = best_of(runs, measure)
        pipe.send((best.seconds, answer(best.answer)))
