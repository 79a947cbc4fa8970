"""The package in docs/writing-a-stage.md, installed with pip."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pyarrow.parquet as pq
import pytest

from tests.support.jobs import computed, write_job

PAGE = Path(__file__).parents[2] / "docs" / "writing-a-stage.md"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    blocks = dict(re.findall(r"```(toml|python)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    (source / "pyproject.toml").write_text(blocks["toml"])
    (source / "neighbour_degrees.py").write_text(blocks["python"])
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True, capture_output=True)
    return {"PYTHONPATH": str(site)}


def by_networkx(folder):
    lines = (folder / "edges.csv").read_text().splitlines()[1:]
    return pytest.approx(nx.average_neighbor_degree(nx.parse_edgelist(lines, delimiter=",")))


def by_id(path):
    table = pq.read_table(path).to_pydict()
    return dict(zip(table["id"], table["neighbour_degree"], strict=True))


def test_it_has_a_command_and_its_output_is_reused(tmp_path, cli, installed):
    write_job(tmp_path)
    cli.env = installed
    assert "Combine the degrees" in cli("--help").stdout
    first = cli.json("neighbours", "edges.csv", "--output", "out")
    assert by_id(tmp_path / "out" / "neighbour_degree.parquet") == by_networkx(tmp_path)
    assert cli.json("neighbours", "edges.csv") == first | {"cached": True}
    assert not cli.json("neighbours", "edges.csv", "--statistic", "max")["cached"]
    assert "'median'" in cli.refusal("neighbours", "edges.csv", "--statistic", "median")


def test_it_has_a_function_fields_in_the_form_and_a_reference(tmp_path, installed):
    script = """if True:
        import inspect, json, networkx, graphmill
        from graphmill import reference
        from graphmill.flows.pipeline import pipeline

        print(json.dumps([
            graphmill.neighbours(networkx.star_graph(4), statistic="max").metrics,
            list(inspect.signature(graphmill.neighbours).parameters),
            pipeline.parameters.properties["neighbours"]["properties"],
            reference.page(),
        ]))
    """
    command = [sys.executable, "-c", script]
    said = subprocess.check_output(command, cwd=tmp_path, env=os.environ | installed)
    metrics, parameters, form, reference = json.loads(said)
    assert metrics == {"largest": 4}
    assert parameters[:2] == ["graph", "statistic"]
    assert form["statistic"]["enum"] == ["mean", "max"]
    assert form["enabled"]["default"] is False
    assert "--statistic" in reference


def test_it_joins_a_flow_when_asked_and_a_saved_model_brings_it_back(
    tmp_path, cli, served, installed
):
    config = write_job(tmp_path, train={"structural": True}, allreduce={"enabled": False})
    cli.env = served.env | installed
    without = cli.json("run", config)
    assert "neighbours" not in {**without["stages"], **without["skipped"]}

    config.write_text(config.read_text() + "neighbours:\n")
    run = cli.json("run", config)
    assert computed(run) == {"neighbours", "approximate", "train", "report"}
    assert by_id(run["vertices"]) == by_networkx(tmp_path)
    assert "Best-connected neighbours" in Path(run["report"]).read_text()
    features = pq.read_table(run["stages"]["approximate"]["outputs"]["scaling"])["feature"]
    assert "neighbour_degree" in features.to_pylist()

    trained = run["stages"]["train"]
    predict = ("predict", "edges.csv", "--nodes", "nodes.parquet", "--model-file")
    scored = cli.json(*predict, trained["metrics"]["model_file"])
    then, now = (pq.read_table(each["outputs"]["predictions"]) for each in (trained, scored))
    assert now["probability_elm"].to_pylist() == pytest.approx(
        then["probability_elm"].to_pylist(), abs=1e-5
    )
    cli.env = {}
    said = cli.refusal(*predict, trained["metrics"]["model_file"])
    assert "neighbours, a stage that is not installed" in said


def test_a_broken_plugin_is_left_out(tmp_path, cli):
    info = tmp_path / "site" / "broken-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[graphmill.stages]\nbroken = gone:STAGE\n")
    (tmp_path / "g.txt").write_text("1 2\n")
    cli.env = {"PYTHONPATH": str(info.parent)}
    done = cli("load", "g.txt")
    assert done.returncode == 0
    assert "the stage gone:STAGE is left out: ModuleNotFoundError" in done.stderr


def test_its_columns_join_the_features_table(tmp_path, cli, served, installed):
    config = write_job(tmp_path, train={"enabled": False})
    config.write_text(config.read_text() + "neighbours:\nfeatures: {hops: 1}\n")
    cli.env = served.env | installed
    run = cli.json("run", config)
    table = run["stages"]["features"]["outputs"]["features"]
    assert by_id(table) == by_networkx(tmp_path)
    assert "neighbours_max__neighbour_degree" in pq.read_schema(table).names
    assert "What the columns mean" in Path(run["report"]).read_text()
