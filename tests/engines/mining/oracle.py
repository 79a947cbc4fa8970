"""Brute force over NetworkX's matcher, and small graphs and patterns to try it on."""

from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
from networkx.algorithms.isomorphism import GraphMatcher

from graphmill.engines.graph import Graph
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cuda.runners import DeviceGraph
from graphmill.engines.mining.job import plan_job
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.ranked import RankedGraph


def ranked(graph):
    """A NetworkX graph on 0 … n-1, with its `label` attributes if it has any."""
    edges = np.array(graph.edges, np.int64).reshape(-1, 2)
    labels = nx.get_node_attributes(graph, "label")
    codes = np.array([labels.get(v, -1) for v in range(len(graph))], np.int32) if labels else None
    return RankedGraph.of(Graph.from_edges(len(graph), edges[:, 0], edges[:, 1]), codes)


def embeddings(graph, pattern, induced=False):
    """Every one-to-one map, as a tuple in the pattern's vertex order."""
    small = nx.Graph(pattern.edges)
    nx.set_node_attributes(small, dict(enumerate(pattern.labels)), "label")
    matcher = GraphMatcher(graph, small, lambda a, b: not b or a.get("label") == b["label"])
    maps = (
        matcher.subgraph_isomorphisms_iter() if induced else matcher.subgraph_monomorphisms_iter()
    )
    return [tuple(sorted(found, key=found.get)) for found in maps]


def edges_of(pattern, vertices):
    return frozenset(frozenset((vertices[a], vertices[b])) for a, b in pattern.edges)


def matches(graph, pattern, induced=False):
    return {edges_of(pattern, found) for found in embeddings(graph, pattern, induced)}


def holding(graph, found):
    """How many of these matches hold each vertex."""
    counts = Counter(vertex for match in found for vertex in frozenset().union(*match))
    return [counts[vertex] for vertex in range(len(graph))]


def random_pattern(random, size, labels=0):
    while True:
        density = random.uniform(0.3, 0.9)
        edges = tuple(edge for edge in combinations(range(size), 2) if random.random() < density)
        pattern = Pattern(
            size, edges, tuple(random.randrange(labels) for _ in range(size * bool(labels)))
        )
        if pattern.is_connected:
            return pattern


def graph_with(random, pattern, vertices, density=0.4):
    """A random graph with an induced copy of the pattern planted, so that no count is 0."""
    graph = nx.gnp_random_graph(vertices, density, seed=random.randrange(2**32))
    for vertex in graph if pattern.labels else ():
        graph.nodes[vertex]["label"] = random.choice([*pattern.labels, -1])
    place = random.sample(range(vertices), pattern.size)
    graph.remove_edges_from(combinations(place, 2))
    graph.add_edges_from((place[a], place[b]) for a, b in pattern.edges)
    nx.set_node_attributes(graph, dict(zip(place, pattern.labels, strict=False)), "label")
    return graph


def run(job, graph, device=None, **options):
    """A job's totals, and its counts per vertex if it has any."""
    resident = device and DeviceGraph(device, graph)
    tally = PatternCounter(job, graph, device=resident, **options).run(range(job.chunks))
    columns = job.vertex_counts(tally, graph) if job.per_vertex else {}
    return job.totals(tally), {name: column.tolist() for name, column in columns.items()}


def count(graph, pattern, device=None, **options):
    graph = ranked(graph)
    job = plan_job(graph, {"p": pattern}, gpu=device is not None, **options)
    totals, columns = run(job, graph, device=device, threads=2)
    return (totals["p"], columns["p"]) if columns else totals["p"]


def support(graph, pattern):
    images = zip(*embeddings(graph, pattern), strict=True)
    return min((len(set(image)) for image in images), default=0)
