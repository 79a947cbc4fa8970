import os
import re

import networkx as nx
import numpy as np
import pytest

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.results import findings_of
from tests.engines.gnn.support import planted
from tests.tasks.stages.train.support import write_graph


@pytest.mark.parametrize("method", ["metis", "multilevel", "stream", "random"])
def test_the_cut_is_the_one_that_networkx_counts(run_stage, tmp_path, method):
    network = nx.relabel_nodes(nx.connected_caveman_graph(6, 10), lambda v: f"n{v}")
    (file := tmp_path / "g.csv").write_text("src,dst\n" + "\n".join(map(",".join, network.edges)))
    result = run_stage("partition", file, partition={"parts": 2, "method": method})
    side = {row["id"] for row in result.table("parts").to_pylist() if row["part"]}
    assert result.metrics["edge_cut"] == nx.cut_size(network, side) / len(network.edges)
    assert result.metrics["imbalance"] == max(len(side), 60 - len(side)) / 30


def test_the_users_training_vertices_are_balanced(run_stage, tmp_path):
    data = planted(300)
    split = np.where(data.labels.classes == 0, "train", "test")
    result = run_stage("partition", write_graph(tmp_path / "g", data, split=split))
    assert np.bincount(result.table("parts")["part"].to_numpy()[split == "train"]).max() <= 27


def test_more_parts_than_vertices_names_both(run_stage, tmp_path):
    (file := tmp_path / "g.txt").write_text("1 2\n2 3\n")
    with pytest.raises(InputError, match=r"partition: cannot make 5 parts.*only 3 vertices"):
        run_stage("partition", file, partition={"parts": 5})


@pytest.mark.parametrize("unlabelled", ["negative", "ignore"])
def test_the_vertices_that_train_are_the_ones_balanced(run_stage, tmp_path, unlabelled):
    (file := tmp_path / "g.csv").write_text(
        "src,dst\n" + "".join(f"{a},{b}\n" for a, b in nx.connected_caveman_graph(8, 10).edges)
    )
    # Those from 80 up have no edge, so they do not train.
    listed = [*range(0, 80, 2), *range(80, 120)]
    (nodes := tmp_path / "nodes.csv").write_text(
        "id,label\n" + "".join(f"{v},{'good' if v % 8 else 'bad'}\n" for v in listed)
    )
    plain = run_stage("partition", file, load={"nodes": nodes})
    assert plain.output.manifest["recipe"]["also"] == {"seed": 0}
    train = {"positive": "bad", "unlabelled": unlabelled, "epochs": 1}
    settings = {"load": {"nodes": nodes}, "train": train, "cluster": {"workers": 1}}
    cut = run_stage("partition", file, **settings)
    split = run_stage("train", file, **settings).table("predictions")["split"].to_pylist()
    learners = np.bincount(cut.table("parts")["part"].to_numpy()[np.array(split) == "train"])
    assert [row[2] for row in findings_of(cut.output)[0].rows] == learners.tolist()
    assert learners.max() <= max(np.ceil(learners.sum() / 4), 1.1 * learners.sum() / 4)


def test_metis_gives_way_to_stream_where_it_cannot_fit(run_stage, tmp_path, monkeypatch):
    network = nx.connected_caveman_graph(8, 180)
    np.savetxt(file := tmp_path / "g.txt", list(network.edges), "%d")
    by_metis = run_stage("partition", file)
    streamed = run_stage("partition", file, partition={"method": "stream"})
    assert streamed.table("parts") != by_metis.table("parts")
    assert run_stage("partition", file, cluster={"working_memory": "1KB"}).cached
    limited = run_stage("partition", file, cluster={"memory_limit": "190MB", "workers": 1})
    assert limited.table("parts") == streamed.table("parts")
    assert re.match(r"METIS may need 202.3 MB, .* 190 MB, .* --method stream", limited.warnings[0])
    assert run_stage("partition", file).table("parts") == by_metis.table("parts")
    monkeypatch.setattr("graphmill.tasks.stages.partition.method.total_memory", lambda: 180e6)
    assert run_stage("partition", file).output.key == limited.output.key


@pytest.mark.parametrize(
    ("end", "cause"),
    [(lambda: os.kill(os.getpid(), 9), "SIGKILL"), (lambda: bytearray(2**60), "MemoryError")],
)
def test_metis_out_of_memory_points_to_stream(run_stage, tmp_path, monkeypatch, end, cause):
    parent = os.getpid()
    monkeypatch.setattr("pymetis.part_graph", lambda *_, **__: os.getpid() != parent and end())
    with pytest.raises(RuntimeError, match=f"lack of memory .*{cause}.* --method stream"):
        run_stage("partition", write_graph(tmp_path / "g", planted()))
