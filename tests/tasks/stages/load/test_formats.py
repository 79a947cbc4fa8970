"""What each format can state beyond its edges."""

import io

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from graphmill.configs.errors import InputError


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_matrices_load_as_scipy_wrote_them(load, tiny_pieces, symmetry, dense):
    matrix = scipy.sparse.random_array((30, 30), density=0.2, rng=1).toarray()
    matrix += {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * matrix.T
    written = matrix if dense else scipy.sparse.coo_array(matrix)
    scipy.io.mmwrite(content := io.BytesIO(), written, symmetry=symmetry)
    arcs = {(i + 1, j + 1): matrix[i, j] for i, j in np.argwhere(matrix) if i != j}
    assert load.text(content.getvalue(), directed=True).edges == pytest.approx(arcs)
    assert load.text(content.getvalue()).metrics["directed"] is (symmetry == "general")


def test_a_rectangular_matrix_is_bipartite(load):
    graph = load.text("%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 1\n")
    assert graph.ids == [("src", 1), ("src", 2), ("dst", 1), ("dst", 2), ("dst", 3)]
    assert list(graph.edges) == [(("src", 1), ("dst", 1))]


@pytest.mark.parametrize(
    ("content", "name", "format", "vertices"),
    [
        ("4 4\n2 4\n1 3\n2 4\n1 3\n", "g.graph", "metis", 4),
        ("4 2\n2 3\n1\n1\n\n", "g.txt", "metis", 4),
        ("1 2\n2 3\n3 1\n", "g.graph", "edgelist", 3),
        ("c about\np edge 4 1\ne 1 2\n", "g.csv", "dimacs", 4),
        ("p tw 4 1\n1 2\n", "g.gr", "dimacs", 4),
        ("p q\nv p\nt v\n", "g.lg", "edgelist", 4),
        ("<a> <b>\n<b> <c>\n", "g.txt", "edgelist", 3),
        ("1,2\n", "g.parquet", "edgelist", 2),
        (parquet(src=[1], dst=[2]), "g.csv", "parquet", 2),
    ],
)
def test_content_decides_the_format(load, content, name, format, vertices):
    metrics = load.text(content, name).metrics
    assert (metrics["format"], metrics["vertices"]) == (format, vertices)


def test_the_format_option_decides_first(load):
    assert load.text("4 4\n2 4\n1 3\n2 4\n1 3\n", format="metis").metrics["edges"] == 4
    assert "--src does not apply" in load.refusal("p sp 2 1\na 1 2 1\n", src="2")


def test_graphalytics_takes_vertices_and_direction_from_beside_the_edges(load):
    edges = load.write("2 1 0.5\n", "g.e")
    edges.with_suffix(".v").write_text("1\n2\n9\n")
    edges.with_suffix(".properties").write_text("graph.g.directed = true\n")
    for given in (edges, edges.with_suffix(".v"), edges.parent):
        graph = load(given)
        assert (graph.ids, graph.edges) == ([1, 2, 9], {(2, 1): 0.5})
    edges.write_text("2 1 0.5\n2 5 1\n")
    with pytest.raises(InputError, match=r"g\.e, line 2: the vertex '5' is not in the \.v file"):
        load(edges)


def test_vertex_labels_reach_the_labels_table(load):
    graph = nx.Graph([(2, 1), (1, 0)])
    nx.set_node_attributes(graph, {2: "x", 1: "y"}, "label")
    found = load.text("\n".join(nx.generate_graphml(graph))).column("labels", "label")
    assert found == {0: None, 1: "y", 2: "x"}
    assert load.text("t # 0\nv 5 1\nv 3 2\ne 5 3 9\n").column("labels", "label") == {3: 2, 5: 1}
    gml = (
        'graph [ node [ id 2 label "a &amp; b" club 1 ] node [ id 1 ] edge [ source 1 target 2 ] ]'
    )
    assert load.text(gml).column("labels", "label") == {1: None, 2: "a & b"}
    assert load.text(gml, label_column="club").column("labels", "label") == {1: None, 2: 1}


def test_labels_that_never_repeat_are_names(load):
    graph = load.text("\n".join(nx.generate_gml(nx.karate_club_graph())))
    assert graph.metrics["labelled"] == 0
    assert "--label-column label" in graph.warnings[0]


@pytest.mark.parametrize(
    ("column", "ids"),
    [
        (pa.array([7, 2**63], pa.uint64()), ["1", "7", str(2**63)]),
        (pa.array([7.0, 10.0]), [1, 7, 10]),
        (pa.array(["7", "10"], pa.large_string()), [1, 7, 10]),
        (pa.array(["7", " 7"]).dictionary_encode(), [" 7", "1", "7"]),
    ],
)
def test_parquet_ids(load, column, ids):
    assert load.text(parquet(a=column, b=pa.array([1, 1], pa.int8()))).ids == ids


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"dst": [1, None]}, "row 2: the target is empty"),
        ({"dst": [1.0, 4.41e17]}, "row 2: the target is the floating-point number"),
        ({"dst": [[1], [2]]}, "ids are integers or text"),
        ({"dst": [3, 4], "weight": [1, float("nan")]}, "row 2: the weight nan"),
    ],
)
def test_parquet_refusals(load, columns, words):
    assert words in load.refusal(parquet(src=[1, 2], **columns))


def test_folders_and_globs_are_read_in_natural_order(load):
    folder = load.write(parquet(src=[1, 2], dst=[2, 3], weight=[10, 1]), "part-10.parquet").parent
    (folder / "part-2.csv").write_text("dst,src,weight\n1,2,2\n")
    (folder / "part-3.csv").write_text("")
    (folder / "_SUCCESS").write_text("done")
    (folder / "README.md").write_text("about these files")
    assert load(folder).edges == load(folder / "part-*").edges == {(1, 2): 2, (2, 3): 1}
    (folder / "part-4.csv").write_text("5,6\n")
    with pytest.raises(InputError, match=r"part-4\.csv: has no weights"):
        load(folder)


def test_a_folder_with_edges_and_nodes(load):
    folder = load.write(parquet(id=[3, 1], label=[True, None]), "nodes.parquet").parent
    (folder / "edges.parquet" / "day=1").mkdir(parents=True)
    (folder / "edges.parquet" / "day=1" / "0.parquet").write_bytes(parquet(src=[1], dst=[2]))
    (folder / "notes.txt").write_text("not part of the graph")
    assert load(folder).column("labels", "label") == {1: None, 2: None, 3: True}
