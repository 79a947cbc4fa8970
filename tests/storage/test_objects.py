import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from graphmill.configs.errors import InputError
from graphmill.storage.objects import stage_objects
from graphmill.storage.store import Store
from tests.tasks.stages.load.support import Loaded


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "store")


@pytest.fixture
def load_objects(store, run_stage):
    return lambda graph, nodes=None: Loaded(
        run_stage("load", load=stage_objects(graph, nodes, store))
    )


@pytest.mark.parametrize(
    "edges",
    [
        pd.DataFrame({"From": ["007", 7], "To": [7, 8], "weight": [0.5, 2]}, index=[5, 9]),
        pd.DataFrame([["007", "7", 0.5], ["7", "8", 2]]),
        pa.table({"src": ["007", "7"], "dst": [7, 8], "weight": [0.5, 2]}),
        pa.record_batch({"src": ["007", "7"], "dst": [7, 8], "weight": [0.5, 2]}),
    ],
)
def test_tables(load_objects, edges):
    nodes = pd.DataFrame({"id": ["8", "9"], "label": pd.Categorical(["a", None])}).set_index("id")
    graph = load_objects(edges, nodes)
    assert graph.edges == {("007", "7"): 0.5, ("7", "8"): 2}
    assert graph.column("labels", "label") == {"007": None, "7": None, "8": "a", "9": None}


def test_the_name_follows_the_content(store):
    first, again, other = (
        stage_objects(pd.DataFrame({"src": [1], "dst": [dst]}), "nodes.csv", store)
        for dst in (2, 2, 3)
    )
    assert first == again != other
    assert first["nodes"] == "nodes.csv"


def test_networkx(load_objects):
    club = nx.karate_club_graph()
    club.add_node(99)
    nx.set_node_attributes(club, {v: np.array([v, 1.0]) for v in club}, "features")
    nx.set_node_attributes(club, nx.get_node_attributes(club, "club"), "label")
    graph = load_objects(club)
    assert graph.edges == {(a, b): weight for a, b, weight in club.edges(data="weight")}
    assert graph.column("labels", "label") == dict(club.nodes(data="club"))
    assert graph.column("features", "features") == {v: [v, 1] for v in club}
    assert load_objects(club, pa.table({"id": [0], "label": [1]})).ids == list(club)
    assert load_objects(nx.DiGraph([((0, 1), "a")])).edges == {("(0, 1)", "a"): None}


@pytest.mark.parametrize(
    ("rows", "edges", "vertices"),
    [
        ([[0, 2, 0], [2, 0, 0], [0, 0, 0]], {(0, 1): 2}, 3),
        ([[0, 2, 0], [3, 0, 0], [0, 0, 0]], {(0, 1): 2, (1, 0): 3}, 3),
        ([[4, 0, 0], [0, 0, 0]], {(("src", 0), ("dst", 0)): 4}, 5),
    ],
)
def test_sparse_matrices(load_objects, rows, edges, vertices):
    graph = load_objects(scipy.sparse.csc_array(rows))
    assert (graph.edges, len(graph.ids)) == (edges, vertices)


@pytest.mark.parametrize(("graph", "words"), [(3.5, "is a float"), (nx.Graph([(1, "1")]), "alike")])
def test_refusals(store, graph, words):
    with pytest.raises(InputError, match=words):
        stage_objects(graph, None, store)
