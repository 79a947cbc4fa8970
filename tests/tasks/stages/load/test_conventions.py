"""Other tools' conventions, and columns that are matched across files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError

EDGES = "1 2\n2 3\n"
SPARK_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


@pytest.fixture
def folder(tmp_path):
    def write(files, name="in"):
        for file, content in files.items():
            (path := tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("card,merchant\n1,7\n", "Merchant,card\n8,2\n", {}),
        ("a,b\n1,7\n", "b,a\n8,2\n", {"src": "1", "dst": "2"}),
        ("card,merchant\n1,7\n", {"merchant": [8], "card": [2]}, {}),
        ("src,dst\n1,7\n", "target,source\n8,2\n", {}),
        ("dst,src\n7,1\n", "8,2\n", {}),
    ],
)
def test_columns_are_matched_by_name_across_files(load, folder, first, second, options):
    graph = load(folder({"1": first, "2": second}), directed=True, **options)
    assert list(graph.edges) == [(1, 7), (2, 8)]


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("card,merchant\n1,7\n", "merchant,user\n8,2\n", "the same names in every file"),
        ("src,dst,weight\n1,2,$1\n", "src,dst,weight\n1,3,€1\n", "different currencies"),
        (":START_ID(A),:END_ID(B)\n1,2\n", ":START_ID(A),:END_ID(C)\n1,2\n", "different id spaces"),
        ("src,dst\na,b\n", "foo,bar\nc,d\n", "could be an edge or the columns' names"),
    ],
)
def test_files_that_disagree_are_refused(load, folder, first, second, words):
    with pytest.raises(InputError, match=words):
        load(folder({"1": first, "2": second}))


def test_a_time_given_by_number_is_matched_by_name(load, folder):
    days = {"1": "src,dst,made,paid\n1,2,1,9\n", "2": "src,dst,paid,made\n2,3,9,2\n"}
    graph = load(folder(days), time="3", time_format="days")
    assert [time.day for time in graph.result.table("events")["time"].to_pylist()] == [2, 3]


def test_joined_files_with_swapped_columns_are_refused(load):
    assert "line 3: repeats the header" in load.refusal("src,dst\nann,bob\ndst,src\ndan,cy\n")
    assert load.text("from,to\ngo,to\nto,from\n", header=True).ids == ["from", "go", "to"]


def test_na_is_a_name_in_every_file_if_it_is_in_one(load, folder, run_stage):
    days = folder({"1": "src,dst\n7,NA\n8,7\n"})
    assert run_stage("load", days, load={"missing_ends": "drop"}).metrics["vertices"] == 2
    folder({"2": "src,dst\n007,7\n7,007\n"})
    assert run_stage("load", days, load={"missing_ends": "drop"}).metrics["vertices"] == 4
    assert load(days).ids == ["007", "7", "8", "NA"]


def test_node_files_are_matched_by_name(load, folder):
    nodes = folder({"1": "id,a,b\n1,1,2\n2,3,4\n", "2": "B,id,a\n6,3,5\n"})
    graph = load(load.write(EDGES), nodes=nodes)
    assert graph.column("features", "features") == {1: [1, 2], 2: [3, 4], 3: [5, 6]}


@pytest.mark.parametrize("header", ["memo,target", "source_id,memo", "to,memo"])
def test_one_known_end_is_refused(load, header):
    assert "--src and --dst" in load.refusal(f"{header}\n1,2\n")
    assert list(load.text(f"{header}\n1,2\n", src="1", dst="2").edges) == [(1, 2)]


def test_neo4j_header_files_types_and_id_spaces(load, folder):
    edges = folder(
        {
            "a-1.csv": "heat,4,ann,\n",
            "a-2.csv": "up,2,bob,SAW\n",
            "a_header.csv": ":END_ID(Film),weight:float,who:START_ID(Person),:TYPE\n",
        }
    )
    nodes = {
        "header.csv": "film:ID(Film),zip:string,old:IGNORE,year:int,v:float[],:LABEL\n",
        "films.csv": "heat,10115,1,1995,1;2,Crime\nup,10117,2,2009,3;4,Comedy\n",
    }
    options = {"nodes": folder(nodes, "nodes"), "missing_features": "zero"}
    graph = load(edges, **options)
    assert graph.edges == {(("src", "ann"), ("dst", "heat")): 4, (("src", "bob"), ("dst", "up")): 2}
    assert graph.column("labels", "label")["dst", "up"] == "Comedy"
    assert graph.metrics["feature_columns"] == ["year:int"]
    graph = load(edges, features=["v,year"], **options)
    assert graph.column("features", "features")["dst", "up"] == [3, 4, 2009]


def test_gephi_type(load):
    table = "Source,Target,Type\n1,2,{}\n2,1,{}\n"
    assert load.text(table.format("Directed", "Directed")).metrics["directed"]
    assert not load.text(table.format("Undirected", "Undirected")).metrics["directed"]
    assert not load.text(table.format("Directed", "cited")).metrics["directed"]
    assert "line 3: its Type" in load.refusal(mixed := table.format("Directed", "Undirected"))
    assert load.text(mixed, directed=True).metrics["edges"] == 2


MASKS = {"train_mask": [True, False, False], "test_mask": [False, False, True]}
VECTORS = [(1, None, None, [1, 0]), (0, 2, [1], [2]), (0, 2, [], [])]


@pytest.mark.parametrize(
    "table",
    [
        'node_id,label,train_mask,test_mask,feat\n1,4,True,0,"1,0"\n2,5,False,0,"0, 2"\n'
        '3,6,False,1,"0.0,0.0"\n',
        {"id": [1, 2, 3], "x": [[1, 0], [0, 2], [0, 0]], "y": [4, 5, 6], **MASKS},
        {"id": [1, 2, 3], "label": [4, 5, 6], "features": pa.array(VECTORS, SPARK_VECTOR), **MASKS},
    ],
    ids=["DGL", "PyG", "Spark"],
)
def test_masks_and_vectors(load, folder, table):
    graph = load(load.write(EDGES), nodes=folder({"nodes": table}))
    assert graph.column("features", "features") == {1: [1, 0], 2: [0, 2], 3: [0, 0]}
    assert graph.column("labels", "split") == {1: "train", 2: None, 3: "test"}
    assert (graph.column("labels", "label"), graph.warnings) == ({1: 4, 2: 5, 3: 6}, [])


def test_coordinates_and_decimal_commas_are_no_pyg_columns(load):
    graph = load.text(EDGES, nodes="id;x;y\n1;1,5;2\n2;2,5;3\n3;3,5;4\n")
    assert graph.column("features", "features") == {1: [1.5, 2], 2: [2.5, 3], 3: [3.5, 4]}


def test_masks_that_overlap_are_refused(load):
    nodes = "id,label,train_mask,test_mask\n1,a,1,0\n2,b,1,1\n"
    assert "line 3: the vertex is in both" in load.refusal(EDGES, nodes=nodes)


def test_hive_folders_hold_columns(load, folder):
    edges = folder({"src=1/p": {"dst": [2, 3]}, "src=2/p": {"dst": [3]}})
    nodes = {
        "label=0/land=DE/p": {"id": [1]},
        "label=1/land=FR/p": {"id": [2]},
        "label=__HIVE_DEFAULT_PARTITION__/land=FR/p": {"id": [3]},
    }
    graph = load(edges, nodes=folder(nodes, "nodes"), features=["land"])
    assert list(graph.edges) == [(1, 2), (1, 3), (2, 3)]
    assert graph.column("labels", "label") == {1: 0, 2: 1, 3: None}
    assert graph.column("features", "features") == {1: [1, 0], 2: [0, 1], 3: [0, 1]}
    assert "left out 'land'" in load(edges, nodes=folder(nodes, "nodes")).warnings[0]


def test_a_file_that_is_not_utf8_is_named(load, folder):
    graph = load(
        folder({"1.csv": "src,dst\nJosé,b\n", "2.csv": "src,dst\nJosé,c\n".encode("cp1252")})
    )
    assert graph.ids == ["José", "b", "c"]
    assert ["2.csv: is not UTF-8" in warning for warning in graph.warnings] == [True]
