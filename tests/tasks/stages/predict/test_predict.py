import json
import shutil
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import graphmill
from graphmill import InputError
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.stages.predict.evaluation import class_places
from tests.engines.gnn.support import adjacency, operator, planted
from tests.tasks.stages.train.support import KINDS, ids, write_graph

QUICK = {"epochs": 8, "hidden": 8, "parts": 3}


@pytest.fixture
def here(tmp_path):
    return {"store": tmp_path / "store", "workers": 1, "quiet": True}


def probabilities(result):
    table = result.table("predictions")
    return np.stack([table[f"probability_{kind}"] for kind in KINDS], axis=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "sage", "layers": 3, "approximation": "sample", "method": "random", "seed": 5},
        {
            "approximation": "summary",
            "structural": True,
            "patterns": ["wedge", "triangle:ant,bee,cat"],
        },
        {"embedding_dim": 4, "embedding_cache": 0.5, "positive": "bee", "precision": "bf16"},
    ],
    ids=["default", "sage", "structural", "embeddings"],
)
def test_the_training_graph_gets_its_training_scores(tmp_path, here, options):
    data = planted()
    graph = write_graph(tmp_path / "graph", data)
    trained = graphmill.train(graph, output=tmp_path / "out", **QUICK, **here, **options)
    # Only the exported file is at hand: another store, and no labels.
    bare = write_graph(tmp_path / "bare", data, drop=["label", "split"])
    there = here | {"store": tmp_path / "elsewhere"}
    scored = graphmill.predict(bare, model_file=tmp_path / "out" / "model.safetensors", **there)
    np.testing.assert_allclose(probabilities(scored), probabilities(trained), atol=1e-6)
    names = trained.table("predictions").column_names
    assert scored.table("predictions").column_names == names[:-2]


def test_a_new_graph_is_scored_with_the_old_scaling_and_zero_embeddings(tmp_path, here):
    old, new = planted(), planted(150, seed=1)
    graph = write_graph(tmp_path / "old", old, features=(50 * old.features + 9).tolist())
    trained = graphmill.train(graph, embedding_dim=4, approximation="halo", **QUICK, **here)
    graph = write_graph(tmp_path / "new", new, features=(80 * new.features).tolist())
    scored = graphmill.predict(graph, model_file=trained.metrics["model_file"], **here)

    saved, table = load_file(trained.metrics["model_file"]), trained.table("embedding_table")
    rows = dict(zip(table["id"].to_pylist(), table["embedding"].to_pylist(), strict=True))
    embedded = np.array([rows.get(name, [0] * 4) for name in ids(range(150))])
    known = 50 * old.features + 9
    scaled, mix = (
        (80 * new.features - known.mean(0)) / known.std(0),
        operator(adjacency(new.graph), "gcn"),
    )
    first = mix @ (scaled @ saved["weight0"] + embedded @ saved["projection"]) + saved["bias0"]
    odds = np.exp(mix @ first.clip(0) @ saved["weight1"][0] + saved["bias1"])
    np.testing.assert_allclose(probabilities(scored), odds / odds.sum(1, keepdims=True), atol=1e-4)
    assert scored.metrics["new_vertices"] == 30
    assert scored.metrics["accuracy"] == np.mean(odds.argmax(1) == new.labels.classes)
    assert "30 of 150 vertices are new" in scored.warnings[0]


@pytest.fixture
def tables():
    random, graph = np.random.default_rng(0), nx.karate_club_graph()
    src, dst = zip(*graph.edges, strict=True)
    edges = pa.table({"src": src, "dst": dst, "weight": random.uniform(size=len(src))})
    columns = {name: random.normal(size=34) for name in ("age", "income")}
    return edges, pa.table({"id": range(34), "label": np.arange(34) % 2 == 0, **columns})


def test_features_are_matched_by_name_and_differences_are_named(tables, here):
    edges, nodes = tables
    trained = graphmill.train(
        edges, nodes=nodes, structural=True, duplicates="sum", **QUICK, **here
    )

    def predict(edges=edges, nodes=nodes, duplicates="sum", **options):
        file = trained.metrics["model_file"]
        return graphmill.predict(
            edges, nodes=nodes, model_file=file, duplicates=duplicates, **here, **options
        )

    swapped = predict(nodes=nodes.select(["income", "id", "age"])).table("predictions")
    assert swapped.schema.field("predicted").type == pa.bool_()
    np.testing.assert_allclose(swapped[2], trained.table("predictions")[2], atol=1e-6)
    for changes, message in [
        ({"nodes": nodes.drop_columns("age")}, "the graph lacks the features 'age'"),
        ({"nodes": None}, r"'age', 'income' \(it takes 2, and the graph has 0\)"),
        ({"nodes": nodes.append_column("zip", nodes["age"])}, "trained without the features 'zip'"),
        (
            {"directed": True, "src": "dst", "dst": "src"},
            "its graph was undirected, and this one is directed",
        ),
        ({"weight": "none", "duplicates": None}, "was weighted, and this one is unweighted"),
        ({"duplicates": "min"}, "came from --duplicates sum, and these from min"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(**changes)


def test_files_that_are_no_usable_model_are_refused(tables, here, tmp_path):
    edges, nodes = tables
    real = graphmill.train(edges, nodes=nodes, **QUICK, **here).metrics["model_file"]
    with safe_open(real, "numpy") as file, open(real, "rb") as content:
        later = json.loads(file.metadata()["graphmill"]) | {"format": 99}
        (tmp_path / "cut").write_bytes(content.read()[:-9])
    save_file(load_file(real), tmp_path / "later", {"graphmill": json.dumps(later)})
    save_file(load_file(real), tmp_path / "foreign")
    flipped = bytearray(Path(real).read_bytes())
    flipped[-300] ^= 1
    (tmp_path / "flipped").write_bytes(flipped)
    pq.write_table(nodes, tmp_path / "table")
    for name, message in {
        "cut": "truncated",
        "flipped": "checksum",
        "table": "no model file",
        "later": "a later graphmill",
        "foreign": "no model of graphmill's",
        "missing": "no such model file",
        "store": "is a folder",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            graphmill.predict(edges, nodes=nodes, model_file=tmp_path / name, **here)
    with pytest.raises(InputError, match="--model-file"):
        graphmill.predict(edges, **here)


def test_on_a_schedulers_workers(tmp_path, here, scheduler):
    graph = write_graph(tmp_path / "graph", planted())
    spread = here | {"scheduler": scheduler, "workers": 2}
    trained = graphmill.train(graph, embedding_dim=4, **QUICK, **spread)
    scored = graphmill.predict(graph, model_file=trained.metrics["model_file"], **spread)
    assert trained.metrics["ranks"] == 2
    np.testing.assert_allclose(probabilities(scored), probabilities(trained), atol=1e-5)


def test_listed_vertices_without_an_edge_move_no_score_and_rank_last(here):
    random = np.random.default_rng(0)
    edges = pa.table({"card": np.arange(900) % 150, "shop": random.integers(30, size=900)})
    ids = [*range(-20, 0), *range(150)]
    nodes = pa.table({"id": ids, "label": [Decimal(int(card < 30)) for card in ids]})
    options = {"bipartite": True, **here}
    trained = graphmill.train(edges, nodes=nodes, positive=1, **QUICK, **options)
    then = trained.table("predictions").to_pandas()
    assert then.split[:20].isna().all()
    assert sorted(then["rank"][:20]) == list(range(151, 171))
    options["model_file"] = trained.metrics["model_file"]
    now = graphmill.predict(edges, **options).table("predictions").to_pandas()
    np.testing.assert_allclose(now.score, then.score[20:], atol=1e-5)
    assert now.predicted.tolist() == then.predicted[20:].tolist()
    with pytest.raises(InputError, match="swapped: its sources were 'card'"):
        graphmill.predict(edges, src="shop", dst="card", **options)


def test_a_model_that_is_replaced_in_mid_run_does_not_reach_that_run(tmp_path, run_stage):
    class Replacing(Listener):
        def running(self, stage):
            if stage == "approximate":
                model.write_bytes(b"half of next week's model")
            return super().running(stage)

    fixtures = Path(__file__).parents[3] / "compatibility"
    model = Path(shutil.copy(fixtures / "model-1/model.safetensors", tmp_path))
    files = {"graph": fixtures / "job/edges.csv", "nodes": fixtures / "job/nodes.csv"}
    scored = run_stage("predict", load=files, predict={"model_file": model}, listener=Replacing())
    then = pq.read_table(fixtures / "model-1/predictions.parquet")
    assert scored.table("predictions")["predicted"].equals(then["predicted"])


@pytest.mark.parametrize(
    ("trained", "given"),
    [([0.0, 1.0], [1, 0, 2]), ([0, 1], [1.0, 0.0, 0.5]), (["0.0", "1.0"], [1, 0, 2])],
)
def test_a_label_is_the_same_class_as_an_integer_and_a_float(trained, given):
    labelling = SimpleNamespace(classes=pa.array(given), names=[*map(str, given)])
    assert class_places(labelling, trained).tolist() == [1, 0, -1, -1]
