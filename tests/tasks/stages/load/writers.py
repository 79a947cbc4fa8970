"""Random graphs with awkward ids, written in each text format."""

import csv
import io
from dataclasses import dataclass

import networkx as nx

WORDS = [
    *[
        "007",
        "7",
        "7.0",
        "-0",
        "0",
        "+7",
        "0x1F",
        "1e3",
        "NA",
        "nan",
        "null",
        "None",
        "true",
        "v",
        "e",
    ],
    *[
        "é",
        "東京",
        "🙂",
        "=1+1",
        "a#b",
        "50%",
        "O'Neil",
        "a&b",
        "<x>",
        "\\",
        "a|b",
        "9" * 30,
        "x" * 300,
    ],
]
PHRASES = ["a b", "a,b", "a;b", 'say "hi"', '5"', "a\tb", "[x]", "#tag"]
INTEGERS = [-(2**63), -1, 0, 1, 7, 2**31, 2**32 + 7, 2**53 + 1, 2**63 - 1]


@dataclass
class Sample:
    """A file, and the vertices and (src, dst, weight) that went into it."""

    content: str
    name: str
    vertices: list
    edges: list
    directed: bool = False
    options: dict | None = None


def random_edges(rng, vertices, weighted=True):
    def weight():
        return rng.choice([rng.randint(-5, 99), rng.uniform(-1, 1), 1e-300]) if weighted else None

    return [(*rng.choices(vertices, k=2), weight()) for _ in range(rng.randint(3, 40))]


def some_ids(rng, pool):
    return rng.sample(INTEGERS if rng.random() < 0.3 else pool, rng.randint(3, 9))


def ends(edges):
    return [vertex for edge in edges for vertex in edge[:2]]


def lines(rows):
    return "".join(" ".join(str(c) for c in row if c is not None) + "\n" for row in rows)


def delimited(rng):
    edges = random_edges(rng, some_ids(rng, WORDS + PHRASES), weighted := rng.random() < 0.5)
    content = io.StringIO()
    writer = csv.writer(
        content,
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    writer.writerows(row[: 2 + weighted] for row in [("Source", "Target", "Weight"), *edges])
    return Sample(content.getvalue(), "g.csv", ends(edges), edges, options={"comments": False})


def spaced(rng):
    edges = random_edges(rng, some_ids(rng, WORDS), rng.random() < 0.5)
    return Sample(
        lines(edges).replace(" ", rng.choice([" ", "\t", "  "])), "g.txt", ends(edges), edges
    )


def numbered(rng):
    vertices = list(range(1, rng.randint(3, 30)))
    return vertices, random_edges(rng, vertices)


def matrix_market(rng):
    vertices, edges = numbered(rng)
    head = "%%MatrixMarket matrix coordinate real general\n% c\n"
    head += f"{len(vertices)} {len(vertices)} {len(edges)}\n"
    return Sample(head + lines(edges), "g.mtx", vertices, edges, directed=True)


def dimacs(rng):
    vertices, edges = numbered(rng)
    content = f"c about\np sp {len(vertices)} {len(edges)}\n" + lines(
        ("a", *edge) for edge in edges
    )
    return Sample(content, "g.gr", vertices, edges, directed=True)


def konect(rng):
    vertices, edges = numbered(rng)
    head = f"% asym weighted\n% {len(edges)} {len(vertices)} {len(vertices)}\n"
    return Sample(head + lines(edges), "out.g", vertices, edges, directed=True)


def metis(rng):
    vertices, edges = numbered(rng)
    graph = nx.empty_graph(vertices)
    graph.add_weighted_edges_from((a, b, rng.randint(1, 9)) for a, b, _ in edges if a != b)
    rows = [[5, *(x for b in graph[a] for x in (b, graph[a][b]["weight"]))] for a in vertices]
    content = lines([(len(vertices), graph.size(), "011"), *rows])
    return Sample(content, "g.graph", vertices, list(graph.edges(data="weight")))


def lg(rng):
    vertices = some_ids(rng, WORDS)
    edges = random_edges(rng, vertices, weighted=False)
    rows = [("t # 0",), *(("v", v, 1) for v in vertices), *(("e", a, b, 2) for a, b, _ in edges)]
    return Sample(lines(rows), "g.lg", vertices, edges)


def by_networkx(rng, generate, name, options=None):
    graph = nx.empty_graph(some_ids(rng, WORDS + PHRASES), nx.MultiDiGraph)
    graph.add_weighted_edges_from(random_edges(rng, list(graph)))
    edges = list(graph.edges(data="weight"))
    return Sample("\n".join(generate(graph)), name, list(graph), edges, True, options)


def graphml(rng):
    return by_networkx(rng, nx.generate_graphml, "g.graphml")


def gml(rng):
    return by_networkx(rng, nx.generate_gml, "g.gml", {"id_column": "label"})


WRITERS = [delimited, spaced, matrix_market, dimacs, konect, metis, lg, graphml, gml]
