"""The stages as tasks in a user's own flow."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import dask
import networkx as nx
import pandas as pd
import pytest
from prefect import flow, runtime

import graphmill
from graphmill.flows import assets, tasks
from graphmill.tasks.cluster.cluster import Cluster
from tests.support.jobs import write_job
from tests.support.launcher import wait_for

PAGE = Path(__file__).parents[2] / "docs" / "prefect.md"
pytestmark = pytest.mark.usefixtures("in_process")


def triangles(folder):
    lines = (folder / "edges.csv").read_text().splitlines()[1:]
    return sum(nx.triangles(nx.parse_edgelist(lines, delimiter=",")).values()) // 3


def test_the_manuals_flow_is_killed_and_run_again(tmp_path, served, family):
    write_job(tmp_path)
    script = re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "morning.py").write_text(script)
    command = [sys.executable, "morning.py", "edges.csv", "nodes.parquet"]
    options = {"cwd": tmp_path, "env": os.environ | served.env | family.env, "text": True}
    with subprocess.Popen(command, **options) as first:
        wait_for(lambda: any(tmp_path.glob(".graphmill/train/*/checkpoints/[!.]*")), every=0.01)
        first.kill()
    wait_for(lambda: not family.members(), 60)
    finished = {file: file.read_text() for file in tmp_path.glob(".graphmill/*/*/manifest.json")}

    again = subprocess.run(command, capture_output=True, check=True, **options)
    counts, accuracy = again.stdout.splitlines()
    assert counts == str({"triangle": triangles(tmp_path)})
    assert float(accuracy) > 0.6
    assert "load: reused" in again.stderr
    assert "mine: reused" in again.stderr
    stages = {file.parts[-3] for file in finished} - {"parsed"}
    assert stages == {"load", "mine", "partition", "approximate"}
    assert {file: file.read_text() for file in finished} == finished
    wait_for(lambda: not family.members(), 60)


def test_tasks_share_one_cluster_and_leave_the_process_as_it_was(tmp_path, served, monkeypatch):
    write_job(tmp_path)
    started, start = [], Cluster._start
    monkeypatch.setattr(Cluster, "_start", lambda self: started.append(start(self)) or started[-1])

    def globals_():
        return repr(dask.config.config), sys.modules["__main__"].__spec__

    @flow
    def twice():
        import distributed  # noqa: F401  It adds its defaults to the config.

        before, edges = globals_(), pd.read_csv(tmp_path / "edges.csv")
        graph = tasks.load(edges, nodes=tmp_path / "nodes.parquet", store=tmp_path / "store")
        futures = [tasks.train.submit(graph, epochs=n, workers=2, parts=2) for n in (2, 3)]
        assert [future.result().metrics["ranks"] for future in futures] == [2, 2]
        assert globals_() == before
        assert [client.status for client in started] == ["running"]
        return runtime.flow_run.id

    flow_run = twice()
    assert [client.status for client in started] == ["closed"]
    assert {each["key"] for each in served.of_run("artifacts", flow_run)} >= {"load", "train"}


def test_a_stage_that_outlasts_its_flow_leaves_no_cluster(tmp_path, monkeypatch):
    (edges := tmp_path / "g.txt").write_text("1 2\n")
    begun, ended, events = threading.Event(), threading.Event(), []

    def enter(cluster):
        begun.set()
        assert ended.wait(60)
        events.append("used")
        return cluster

    monkeypatch.setattr(Cluster, "__enter__", enter)
    monkeypatch.setattr(Cluster, "close", lambda _: events.append("closed"))

    @flow
    def hasty():
        tasks.load.submit(edges, store=tmp_path)
        assert begun.wait(60)
        hasty.on_failure(lambda *_, **__: ended.set())
        raise ValueError("too soon")

    with pytest.raises(ValueError, match="too soon"):
        hasty()
    assert events == ["used", "closed"]


@pytest.mark.parametrize("password", ["hun/ter2", "hunter#2", "hunter[2", "${secret:db}"])
def test_an_assets_key_has_no_password(password):
    assert assets._asset(f"postgresql://me:{password}@db/shop").key == "postgresql://db/shop"


def test_inputs_and_outputs_are_assets_with_their_lineage(tmp_path, served):
    (edges := tmp_path / "the edges.txt").write_text("1 2\n2 3\n3 1\n")
    store = f"file://{tmp_path}/store"

    (nodes := tmp_path / "nodes.csv").write_text("id,label\n1,a\n2,b\n3,a\n")

    @flow
    def inner(graph):
        return tasks.mine(graph, patterns="triangle").key

    @flow
    def chained():
        graph = tasks.load(edges, store=tmp_path / "store")
        tasks.traverse(graph, nodes=nodes)
        tasks.load(pd.DataFrame({"src": [1], "dst": [2]}), store=tmp_path / "other")
        return inner(graph)

    def upstream(asset):
        events = {"name": ["prefect.asset.materialization.succeeded"]}
        chosen = {"filter": {"event": events, "resource": {"id": [asset]}}}
        (event, *_) = wait_for(lambda: served.post("events/filter", chosen)["events"], every=0.3)
        related = [each for each in event["related"] if each["prefect.resource.role"] == "asset"]
        return event["payload"], [each["prefect.resource.id"] for each in related]

    key = chained()
    assert upstream(f"{store}/load")[1] == [f"file://{tmp_path}/the_edges.txt"]
    metadata, inputs = upstream(f"{store}/mine")
    assert (metadata["key"], inputs) == (key, [f"{store}/load"])
    assert sorted(upstream(f"{store}/traverse")[1]) == [f"file://{nodes}", f"{store}/load"]
    assert upstream(f"file://{tmp_path}/other/load")[1] == []


def test_bad_input_is_raised_at_once(tmp_path):
    @flow
    def missing():
        return tasks.load(tmp_path / "absent.csv", store=tmp_path, return_state=True).name, 0

    assert missing()[0] == "Failed"
    with pytest.raises(graphmill.InputError, match=r"absent\.csv: no such file"):
        flow(lambda: tasks.load(tmp_path / "absent.csv", store=tmp_path), name="missing")()


def test_under_prefect_dask_the_flows_own_cluster_does_the_work(tmp_path, served, scheduler):
    from prefect_dask import DaskTaskRunner

    write_job(tmp_path)

    @flow(task_runner=DaskTaskRunner(address=scheduler))
    def spread():
        options = {"nodes": tmp_path / "nodes.parquet", "store": tmp_path / "store"}
        graph = tasks.load(tmp_path / "edges.csv", **options)
        futures = tasks.mine.submit(graph), tasks.train.submit(graph, epochs=2, parts=2)
        # More tasks than threads, so that one starts in the thread that another gives back.
        tasks.mine.map(graph, patterns=["wedge", "diamond", "4-clique"]).result()
        return runtime.flow_run.id, graph, *(future.result() for future in futures)

    flow_run, *results = spread()
    assert [each["key"] for each in served.of_run("artifacts", flow_run)].count("mine") == 4
    assert {each.output.manifest["cluster"]["scheduler"] for each in results} == {scheduler}
    assert results[1].metrics["counts"]["triangle"] == triangles(tmp_path)
    assert results[2].metrics["ranks"] == 2
