import networkx as nx
import numpy as np
import pytest

from graphmill.configs.errors import InputError
from tests.engines.gnn.support import planted
from tests.tasks.train.support import write_graph


@pytest.mark.parametrize("method", ["metis", "stream", "random"])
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
    with pytest.raises(InputError, match=r"partition: cannot make 4 parts.*only 3 vertices"):
        run_stage("partition", file)
