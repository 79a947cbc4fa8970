import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest

import graphmill


def test_stages_take_objects_and_keywords(tmp_path):
    karate = nx.karate_club_graph()
    options = {"store": tmp_path, "quiet": True}
    mined = graphmill.mine(karate, patterns=["triangle"], per_vertex=True, **options)
    table = mined.table("per_vertex").to_pydict()
    assert dict(zip(table["id"], table["triangle"], strict=True)) == nx.triangles(karate)
    assert graphmill.mine(karate, patterns=["triangle"], per_vertex=True, **options).cached

    edges = pd.DataFrame({"src": ["a", "b"], "dst": ["b", "c"]})
    walked = graphmill.traverse(edges, directed=True, algorithms="bfs", source="b", **options)
    assert walked.table("values")["bfs"].to_pylist() == [None, 0, 1]


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(graphmill.InputError, match="did you mean `patterns`"):
        graphmill.mine("g.txt", pattern="triangle")


def test_every_exported_name_exists():
    assert all(getattr(graphmill, name).__name__ == name for name in graphmill.__all__)


def test_a_script_needs_no_main_guard_to_start_workers(tmp_path):
    (tmp_path / "script.py").write_text(
        """
import os
from graphmill.configs.cluster import ClusterSettings
from graphmill.storage.files import Location
from graphmill.tasks.cluster.cluster import Cluster

print("started")
with Cluster(ClusterSettings(workers=2, device="cpu"), Location.of(".")) as cluster:
    print(len(set(cluster.pool().on_each(os.getpid)) - {os.getpid()}))
"""
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("started\n2\n", "")
