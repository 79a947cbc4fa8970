"""Brute force for patterns with arrows. It reads their text, and uses none of the search."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import combinations, permutations

import networkx as nx
import numpy as np

from graphmill.engines.graph import Graph
from graphmill.engines.mining.ranked import RankedGraph

LABELS = "ab"


def as_graph(graph):
    edges = np.array(graph.edges, np.int64).reshape(-1, 2)
    return Graph.from_edges(len(graph), edges[:, 0], edges[:, 1], directed=graph.is_directed())


def ranked(graph, around=()):
    labels = [LABELS.find(graph.nodes[v].get("label", "?")) for v in range(len(graph))]
    return RankedGraph.of(as_graph(graph), np.array(labels, np.int32), directed=True, around=around)


@dataclass
class Written:
    """A pattern's arrows, its edges without arrows, and its labels."""

    text: str

    def __post_init__(self):
        shape, _, labels = self.text.partition(":")
        self.arcs = {(int(a), int(b)) for a, b in re.findall(r"(\d)->(\d)", shape)}
        self.edges = {(int(a), int(b)) for a, b in re.findall(r"(\d)-(\d)", shape)}
        self.size = max(map(max, self.arcs | self.edges)) + 1
        self.labels = labels.split(",") if labels else []

    def pair_fits(self, graph, image, a, b, induced):
        found = graph.has_edge(image[a], image[b]), graph.has_edge(image[b], image[a])
        if {(a, b), (b, a)} & self.edges:
            return any(found)
        wanted = (a, b) in self.arcs, (b, a) in self.arcs
        return found == wanted if induced else found[0] >= wanted[0] and found[1] >= wanted[1]

    def embeddings(self, graph, induced=False):
        images = [()]
        for b in range(self.size):
            images = [
                (*image, v)
                for image in images
                for v in graph
                if v not in image
                and (not self.labels or graph.nodes[v].get("label") == self.labels[b])
                and all(self.pair_fits(graph, (*image, v), a, b, induced) for a in range(b))
            ]
        return images

    def match(self, image):
        """What two embeddings of one match have in common."""
        arcs = {(image[a], image[b]) for a, b in self.arcs}
        return frozenset(arcs | {frozenset((image[a], image[b])) for a, b in self.edges})

    def matches(self, graph, induced=False, around=()):
        images = self.embeddings(graph, induced)
        return {self.match(i) for i in images if not around or set(around) & set(i)}


def holding(graph, matches):
    counts = Counter(v for match in matches for v in {end for pair in match for end in pair})
    return [counts[vertex] for vertex in range(len(graph))]


def random_text(rng, size, labelled=False):
    forms = ["{0}->{1}"] * 3 + ["{1}->{0}"] * 3 + ["{0}->{1},{1}->{0}", "{0}-{1}"]
    # Few kinds of edge make for more symmetry.
    forms = rng.sample(forms, rng.choice([1, 2, 8]))
    while True:
        shape = nx.gnp_random_graph(size, rng.uniform(0.3, 0.8), seed=rng.randrange(2**32))
        if nx.is_connected(shape):
            text = ",".join(rng.choice(forms).format(*edge) for edge in shape.edges)
            return text + (":" + ",".join(rng.choices(LABELS, k=size)) if labelled else "")


def graph_with(rng, text, vertices, density=0.4):
    """A random digraph with an induced copy of the pattern on `graph.graph["planted"]`.

    No arc leads back to the first two vertices, so there are several strong components.
    """
    written, graph = Written(text), nx.empty_graph(vertices, nx.DiGraph)
    pairs = [(a, b) for a, b in permutations(graph, 2) if b >= min(a, 2)]
    graph.add_edges_from(pair for pair in pairs if rng.random() < density)
    for vertex in graph if written.labels else ():
        graph.nodes[vertex]["label"] = rng.choice([*written.labels, "?"])
    place = graph.graph["planted"] = rng.sample(range(2, vertices), written.size)
    graph.remove_edges_from(permutations(place, 2))
    graph.add_edges_from((place[a], place[b]) for a, b in written.arcs | written.edges)
    nx.set_node_attributes(graph, dict(zip(place, written.labels, strict=False)), "label")
    return graph


def triads(graph):
    """Each connected triad's vertices, with NetworkX's code for it."""
    parts = (graph.subgraph(three) for three in combinations(graph, 3))
    return [(set(part), nx.triad_type(part)) for part in parts if nx.is_weakly_connected(part)]


def igraph_motifs(graph, patterns):
    """igraph's count for each of these patterns of one size, under the same names."""
    import igraph

    (size,) = {pattern.size for pattern in patterns.values()}
    counts = igraph.Graph(len(graph), list(graph.edges), directed=True).motifs_randesu(size)
    classes = {n: igraph.Graph(p.arcs, directed=True).isoclass() for n, p in patterns.items()}
    return {name: counts[number] for name, number in classes.items()}
