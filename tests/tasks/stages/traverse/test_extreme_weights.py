"""Weights at the limits of float64 give the right values, or a refusal that names an edge."""

import networkx as nx
import pandas as pd
import pytest

import graphmill
from graphmill import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EDGES = [("a", "b"), ("b", "c"), ("b", "d"), ("c", "d")]


@pytest.fixture
def traverse(tmp_path):
    def run(weights, *algorithms, **options):
        edges = pd.DataFrame(EDGES, columns=["src", "dst"]).assign(weight=weights)
        here = {"store": tmp_path, "workers": 1, "quiet": True}
        return graphmill.traverse(
            edges, algorithms=algorithms, weighted=True, source="a", **here, **options
        )

    return run


@pytest.mark.parametrize(
    ("algorithm", "weights", "message"),
    [
        ("sssp", [1, 1e308, 1, 1], "from b to c .* could overflow a distance"),
        ("betweenness", [1, 1e308, 1, 1], "from b to c .* could overflow a distance"),
        ("betweenness", [1e20, 2, 2, 1], r"from c to d .* lost in rounding beside .* 1e\+20"),
        ("pagerank", [1e308, 1e-300, 1e-300, 1e-300], "from c to b .* differ by a factor"),
    ],
)
def test_refusals_name_the_edge(traverse, algorithm, weights, message):
    with pytest.raises(InputError, match=message):
        traverse(weights, algorithm)


@pytest.mark.parametrize("unit", [2.0**-1060, 2.0**130, 2.0**1019])
def test_the_unit_of_the_weights_changes_only_distances(traverse, unit):
    weights = [1, 1, 3, 2]
    twin = nx.Graph([(*edge, {"weight": w}) for edge, w in zip(EDGES, weights, strict=True)])
    result = traverse([unit * w for w in weights], "sssp", "betweenness", "pagerank")
    values = result.table("values").to_pandas().set_index("id")
    assert (values.sssp / unit).to_dict() == nx.single_source_dijkstra_path_length(twin, "a")
    assert values.pagerank.to_dict() == pytest.approx(nx.pagerank(twin), abs=1e-5)
    expected = nx.betweenness_centrality(twin, weight="weight", normalized=False)
    assert values.betweenness.to_dict() == expected


def test_a_huge_weight_that_no_shortest_path_takes_is_fine(traverse):
    values = traverse([1, 1, 1e300, 1], "betweenness").table("values")
    assert values["betweenness"].to_pylist() == [0, 2, 2, 0]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_sum_of_repeats_that_overflows_is_refused(tmp_path, run_stage):
    (tmp_path / "g.txt").write_text("a b 1e308\na b 1e308\n")
    with pytest.raises(InputError, match="add up to more than a 64-bit float"):
        run_stage("load", tmp_path / "g.txt", load={"duplicates": "sum"})
