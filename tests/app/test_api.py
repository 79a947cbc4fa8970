import inspect
import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest

import graphmill
from graphmill.tasks.runtime.registry import built_in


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


@pytest.mark.parametrize("name", [name for name in built_in() if name != "report"])
def test_a_functions_parameters_are_its_settings(name):
    function = getattr(graphmill, name)
    parameters = inspect.signature(function).parameters
    for setting, field in getattr(graphmill.Settings(), name).__class__.model_fields.items():
        if setting not in ("enabled", "graph"):
            default = parameters[setting].default
            assert (list(default) if isinstance(default, tuple) else default) == field.default
            assert f" {setting}: " in function.__doc__


def test_a_section_given_whole_is_not_overridden_by_defaults(tmp_path):
    mined = graphmill.mine(nx.star_graph(3), mine={"patterns": "wedge"}, store=tmp_path)
    assert mined.metrics["counts"] == {"wedge": 3}


def test_a_result_stands_for_its_graph(tmp_path):
    (tmp_path / "g.txt").write_text("a b\nb c\n")
    loaded = graphmill.load(tmp_path / "g.txt", directed=True, store=tmp_path / "store")

    def depths(graph, **options):
        walked = graphmill.traverse(graph, algorithms="bfs", source="b", **options)
        return walked.table("values")["bfs"].to_pylist()

    assert depths(loaded, directed=False) == [1, 0, 1]
    assert depths(loaded, store=tmp_path / "another") == [None, 0, 1]
    (tmp_path / "g.txt").unlink()
    mined = graphmill.mine(loaded, patterns="wedge", quiet=True)
    assert mined.outputs["counts"].startswith(str(tmp_path / "store"))
    assert depths(mined) == [None, 0, 1]


def test_a_result_shows_itself_briefly_and_names_its_tables(tmp_path):
    edges = pd.DataFrame({"src": ["<b>x</b>"], "dst": ["y"]})
    walked = graphmill.traverse(edges, store=tmp_path)
    assert repr(walked).startswith("<StageResult traverse")
    assert len(repr(walked)) < 200
    assert "<td>&lt;b&gt;x&lt;/b&gt;</td>" in walked._repr_html_()
    with pytest.raises(KeyError, match="no table 'value'; it has values"):
        walked.table("value")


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
