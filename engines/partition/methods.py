"""METIS and random partitions. `training` marks the training vertices, which are balanced."""

import mmap

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.partition.balance import check_parts, rebalance
from graphmill.engines.partition.child import run_in_child


def metis_parts(
    graph: Graph, parts: int, training: NDArray[np.bool_], seed: int
) -> NDArray[np.int32]:
    """Each vertex's part. PyMetis takes one balance constraint, so the second is met afterwards."""
    check_parts(parts, graph.vertices)
    # METIS crashes the process on a graph that is not symmetric.
    graph = graph.undirected()
    if parts in (1, graph.vertices) or not graph.arcs:
        return random_parts(parts, training, seed)
    assignment = run_metis(graph.offsets, graph.targets, None, None, parts, seed)
    rebalance(graph, assignment, parts, training)
    return assignment


def run_metis(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    edge_weights: NDArray[np.uint32] | None,
    vertex_weights: NDArray[np.int64] | None,
    parts: int,
    seed: int,
) -> NDArray[np.int32]:
    """METIS's own parts of a symmetric CSR."""
    import pymetis

    vertices, index = len(offsets) - 1, pymetis.zero_copy_dtype()
    shared = np.frombuffer(mmap.mmap(-1, 4 * vertices), np.int32)

    def cut() -> None:
        given = {"eweights": edge_weights, "vweights": vertex_weights}.items()
        shared[:] = pymetis.part_graph(
            parts,
            pymetis.CSRAdjacency(np.asarray(offsets, index), targets.astype(index)),
            **{name: a.astype(index) for name, a in given if a is not None and len(a)},
            options=pymetis.Options(seed=seed % 2**31),
            # On parts of a few vertices the k-way method leaves most of them empty.
            recursive=vertices < 100 * parts,
        ).vertex_part

    run_in_child(cut)
    return shared.copy()


def random_parts(parts: int, training: NDArray[np.bool_], seed: int) -> NDArray[np.int32]:
    """Each vertex's part, round-robin in a random order with the training vertices first."""
    check_parts(parts, len(training))
    order = np.arange(len(training), dtype=np.int32)
    np.random.default_rng([seed, parts]).shuffle(order)
    assignment, trains = np.empty(len(training), np.int32), training[order]
    first = 0
    for chosen in (trains, ~trains):
        dealt = np.arange(first, first + np.count_nonzero(chosen), dtype=np.int32)
        first += len(dealt)
        assignment[order[chosen]] = np.remainder(dealt, parts, out=dealt)
    return assignment
