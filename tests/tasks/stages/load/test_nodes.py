"""The node table."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EDGES = "30 4\n4 100\n"
CLEAN = """id,label,split,age,city,score
100,b,test,3,Oslo,0.5
4,,,1,Rom,1250.5
9,a,val,0,,-1
30,a,train,2,x,2
"""
FEATURES = {4: [1, 1250.5], 9: [0, -1], 30: [2, 2], 100: [3, 0.5]}


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        ("Accounts\n\n" + CLEAN.replace(",", ";").replace(".", ",")).encode("utf-16"),
        CLEAN.replace("id,label,split", "Node ID,LABEL,Split").replace("val", "Validation"),
        "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
        CLEAN.replace("Oslo", '"Oslo,\nNorway"'),
        parquet(
            id=["100", "4", "9", "30"],
            label=pa.array(["b", "", "a", "a"]).dictionary_encode(),
            split=["test", None, "val", "train"],
            age=[3, 1, 0, 2],
            score=[0.5, 1250.5, -1, 2],
        ),
    ],
)
def test_rows_are_matched_by_id(load, table):
    graph = load.text(EDGES, nodes=table)
    assert graph.column("features", "features") == FEATURES
    assert graph.column("labels", "label") == {4: None, 9: "a", 30: "a", 100: "b"}
    assert graph.column("labels", "split") == {4: None, 9: "val", 30: "train", 100: "test"}
    assert (graph.metrics["labelled"], graph.metrics["feature_columns"]) == (3, ["age", "score"])
    assert graph.checksums == load.text(EDGES, nodes=CLEAN).checksums


@pytest.mark.parametrize(
    "table",
    [
        parquet(id=[4, 100, 30], other=[0, 0, 0], features=[[1, 2], [5, 6], [3, 4]]),
        'id,features\n4,"[1, 2]"\n100,[5. 6.]\n30,"[3.0,4]"\n',
    ],
)
def test_a_list_column_is_the_features(load, table):
    graph = load.text(EDGES, nodes=table)
    assert graph.column("features", "features") == {4: [1, 2], 30: [3, 4], 100: [5, 6]}
    assert graph.result.table("features").schema.types == [pa.list_(pa.float32(), 2)]


def test_named_columns(load):
    table = "account,fraud,a,b,c\n4,1,1,2,3\n30,0,4,5,6\n100,,7,8,9\n"
    graph = load.text(
        EDGES, nodes=table, id_column="Account", label_column="fraud", features=["c,a"]
    )
    assert graph.column("features", "features") == {4: [3, 1], 30: [6, 4], 100: [9, 7]}
    assert graph.column("labels", "label") == {4: 1, 30: 0, 100: None}


@pytest.mark.parametrize("table", ["id,label\n30,1\n", "30 1\n"])
def test_labels_may_cover_some_vertices(load, table):
    graph = load.text(EDGES, nodes=table)
    assert graph.column("labels", "label") == {4: None, 30: 1, 100: None}
    assert "features" not in graph.result.outputs


def test_missing_features_are_zero_only_if_asked(load):
    table = "id,f\n4,1\n30,2\n"
    assert "line 2: the vertex '100' has no row" in load.refusal(EDGES, nodes=table)
    graph = load.text(EDGES, nodes=table + "7,NA\n", missing_features="zero")
    assert graph.column("features", "features") == {4: [1], 7: [0], 30: [2], 100: [0]}
    assert len(graph.warnings) == 2


def test_rows_belong_to_the_src_side_unless_they_say(load):
    graph = load.text("1 1\n", nodes="id,label\n1,x\n", bipartite=True)
    assert graph.column("labels", "label") == {("src", 1): "x", ("dst", 1): None}
    graph = load.text("1 1\n", nodes="id,side,label\n1,dst,y\n1,src,x\nz,dst,w\n", bipartite=True)
    assert graph.column("labels", "label") == {
        ("src", "1"): "x",
        ("dst", "1"): "y",
        ("dst", "z"): "w",
    }


def test_doubtful_labels_are_kept_with_a_warning(load):
    graph = load.text(EDGES, nodes="id,label\n4,ok\n30,OK\n100,NA\n")
    assert graph.column("labels", "label") == {4: "ok", 30: "OK", 100: "NA"}
    assert "'ok' and 'OK'" in graph.warnings[0]
    assert "'NA'" in graph.warnings[1]


def test_a_row_of_totals_gets_a_warning(load):
    graph = load.text("a b\n", nodes="id,f\na,1\nb,2\nTotal,3\n")
    assert "line 4: 'Total' is kept as a vertex" in graph.warnings[0]


def test_ids_that_match_no_edge_get_a_warning(load):
    assert "none of its ids" in load.text(EDGES, nodes="id,label\n004,a\n").warnings[0]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (
            "id,label\n4,a\n30,b\n\n4,c\n",
            "line 5: the id '4' is repeated in the node table, after line 2",
        ),
        ("id,label\n4,a\n,b\n", "line 3: the id is empty"),
        ("id,label,split\n4,a,dev\n", "line 2: the split 'dev' is none of train, val, test"),
        ("id,f\n4,1\n30,1o\n100,3\n", "line 3: the feature 'f' '1o' is not a number"),
        ("id,f\n4,1\n30,\n100,3\n", "line 3: the feature 'f' is NaN or has no value"),
        ("id,f\n4,1e39\n", "line 2: the feature 'f' is too large"),
        ("id;f\n4;1,250\n", "--decimal"),
        ("account,fraud\n4,1\n", "--id-column"),
        ("id,label\n", "the node table is empty"),
        (parquet(id=[4, 30], features=[[1, 2], [3]]), "row 2: the feature 'features' has 1 values"),
    ],
)
def test_refusals(load, table, words):
    message = load.refusal(EDGES, nodes=table)
    assert "nodes.csv" in message
    assert words in message


@pytest.mark.parametrize(("on_edge", "listed"), [("7", "7.0"), ("7", "007"), ("007", "7")])
def test_a_vertex_without_a_row_is_told_of_another_spelling_of_its_number(load, on_edge, listed):
    nodes = f"id,age\n1,30\n70,31\n{listed},32\n"
    message = load.refusal(f"1 70\n70 {on_edge}\n", nodes=nodes)
    assert f"line 2: the vertex '{on_edge}' has no row" in message
    assert f"'{listed}' is listed, which looks alike" in message
