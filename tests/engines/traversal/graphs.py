"""Small seeded graphs, and their twins in NetworkX."""

import networkx as nx
import numpy as np

from graphmill.engines.graph import Graph

BLOCKINGS = ["none", "tocab-pull", "tocab-push", "bins"]


def random_graph(seed, *, vertices=None, edges=None, directed=None, weights=None):
    """Skewed, with isolated and dangling vertices. `weights` are the values to draw from."""
    random = np.random.default_rng(seed)
    vertices = vertices or int(random.integers(2, 90))
    edges = edges or int(vertices * random.choice([0.7, 2, 8]))
    names = random.permutation(vertices)
    src, dst = names[(vertices * random.random((2, edges)) ** 2).astype(int)]
    values = None if weights is None else random.choice(weights, edges)
    directed = bool(seed % 2) if directed is None else directed
    return Graph.from_edges(vertices, src, dst, values, directed=directed)


def grid(width, height):
    cells = np.arange(width * height).reshape(height, width)
    src = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()]
    dst = np.r_[cells[:, 1:].ravel(), cells[1:].ravel()]
    return Graph.from_edges(cells.size, src, dst)


def to_networkx(graph):
    twin = nx.DiGraph() if graph.directed else nx.Graph()
    twin.add_nodes_from(range(graph.vertices))
    weights = np.ones(graph.arcs) if graph.weights is None else graph.weights
    ends = graph.sources().tolist(), graph.targets.tolist()
    twin.add_weighted_edges_from(zip(*ends, weights.tolist(), strict=True))
    return twin


def to_scipy(graph):
    from scipy.sparse import csr_array

    weights = np.ones(graph.arcs) if graph.weights is None else graph.weights
    rows = weights, graph.targets.astype(np.int32), graph.offsets.astype(np.int32)
    return csr_array(rows, shape=(graph.vertices,) * 2)


def as_array(by_vertex, vertices, missing=None):
    return np.array([by_vertex.get(vertex, missing) for vertex in range(vertices)])
