import asyncio
import json
import os
import shutil
from datetime import date
from pathlib import Path

import networkx as nx
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill.flows.launch import launch
from graphmill.flows.session import using
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.settings import read_settings
from tests.support.jobs import OFF, assert_same_results, computed, write_job
from tests.support.launcher import wait_for
from tests.support.proxy import refusing

pytestmark = pytest.mark.usefixtures("in_process")


def run(config, **options):
    return graphmill.run(config, quiet=True, **options).summary()


def latest(folder):
    return Runs(Store.open(folder / "store")).get("latest")


def task_runs(served, record, count):
    def arrived():
        found = {task["name"]: task for task in served.of_run("task_runs", record.flow_run)}
        return (
            len(found) == count
            and "RUNNING" not in str([t["state_type"] for t in found.values()])
            and found
        )

    return wait_for(arrived, every=0.3)


def test_only_what_a_change_touches_runs_again(tmp_path):
    config = write_job(tmp_path, output="results")
    edges = tmp_path / "edges.csv"
    first = run(config)
    everything = set(first["stages"])
    assert computed(first) == everything >= {"load", "mine", "traverse", "train", "allreduce"}

    graph = nx.parse_edgelist(edges.read_text().splitlines()[1:], delimiter=",")
    triangles = sum(nx.triangles(graph).values()) // 3
    assert first["stages"]["mine"]["metrics"]["counts"]["triangle"] == triangles
    vertices = pq.read_table(tmp_path / "results" / "vertices.parquet").to_pydict()
    ranks = dict(zip(vertices["id"], vertices["pagerank"], strict=True))
    assert ranks == pytest.approx(nx.pagerank(graph, tol=1e-12, max_iter=500), abs=1e-6)
    assert (tmp_path / "results" / "report.html").read_bytes() == Path(first["report"]).read_bytes()

    os.utime(edges)
    assert computed(run(config)) == set()
    assert computed(run(config, train={"epochs": 13})) == {"train", "allreduce", "report"}
    assert computed(run(config, force=["mine"])) == {"mine", "report"}

    # Another file for the same graph.
    edges.write_text(edges.read_text() + edges.read_text().splitlines()[1] + "\n")
    assert computed(run(config)) == {"load", "report"}
    edges.write_text(edges.read_text() + "v0,v120\n")
    assert computed(run(config)) == everything

    # A truncated table is rebuilt, and gives the same again.
    before = run(config)
    os.truncate(before["stages"]["traverse"]["outputs"]["values"], 100)
    after = run(config)
    assert computed(after) == {"traverse", "report"}
    assert_same_results(after, before)


def test_a_failed_stage_holds_back_only_its_dependants(tmp_path, served, webhook):
    traverse = {"algorithms": ["bfs"], "source": "nobody"}
    config = write_job(
        tmp_path,
        traverse=traverse,
        output="results",
        notify={"webhook": webhook.url},
        allreduce=OFF,
    )
    with pytest.raises(graphmill.RunFailed, match="nobody") as failure:
        run(config)
    record = latest(tmp_path)
    command = f"graphmill resume {record.id} --store {tmp_path / 'store'}"
    assert failure.value.bad_input
    assert str(failure.value).endswith(command)
    assert not (tmp_path / "results").exists()
    (message,) = webhook.messages
    assert (message["state"], message["stage"], message["resume"]) == (
        "failed",
        "traverse",
        command,
    )
    assert "nobody" in message["cause"]

    tasks = task_runs(served, record, 9)
    assert served.state(record.flow_run)["type"] == "FAILED"
    states = {name: tasks[name]["state_name"] for name in ("traverse", "train", "report")}
    assert states == {"traverse": "Failed", "train": "Completed", "report": "NotReady"}
    assert tasks["traverse"]["run_count"] == 1
    waited_for = {each["id"] for each in tasks["approximate"]["task_inputs"]["wait_for"]}
    assert waited_for == {tasks["load"]["id"], tasks["partition"]["id"]}

    resumed = graphmill.resume(store=tmp_path / "store", traverse={"source": "v1"}, quiet=True)
    assert resumed.run == record.id
    assert computed(resumed.summary()) == {"traverse", "report"}
    assert (tmp_path / "results" / "report.html").exists()
    with pytest.raises(graphmill.InputError, match="no unfinished run"):
        graphmill.resume(store=tmp_path / "store")


def test_resume_reads_the_files_that_the_run_began_with(tmp_path):
    (tmp_path / "days").mkdir()
    (tmp_path / "days" / "monday.txt").write_text("a b\nb c\n")
    options = {"store": tmp_path / "store", "quiet": True}
    with pytest.raises(graphmill.RunFailed):
        graphmill.run(tmp_path / "days", partition={"parts": 50}, **options)
    (tmp_path / "days" / "tuesday.txt").write_text("c d\n")
    resumed = graphmill.resume(partition={"parts": 2}, **options)
    assert resumed.stages["load"].metrics["edges"] == 2
    assert "label" in resumed.skipped["train"]


def test_prefects_own_retry_keeps_the_window(tmp_path):
    from graphmill.flows.pipeline import pipeline

    (tmp_path / "g.csv").write_text(f"src,dst,at\na,b,{date.today()}\n")
    load = {"graph": str(tmp_path / "g.csv"), "time": "at", "since": "30d"}
    failing = {"algorithms": ["bfs"], "source": "nobody"}
    again = pipeline.with_options(retries=1, retry_delay_seconds=1)
    again(load=load, traverse=failing, store=str(tmp_path / "store"), return_state=True)
    # A second later the window, and so the key, would be another.
    assert (latest(tmp_path).attempt, latest(tmp_path).stages["load"]["cached"]) == (2, True)


def test_a_storage_hiccup_is_tried_again(tmp_path, served):
    config = write_job(tmp_path, train=OFF)
    Store.open(tmp_path / "store")
    obstacle = tmp_path / "store" / "mine"
    obstacle.symlink_to(tmp_path / "unmounted")

    class Mender(Listener):
        def warn(self, message):
            if "trying again" in message:
                (tmp_path / "unmounted").mkdir()

    assert launch("pipeline", read_settings(config), Mender()).state == "completed"
    assert task_runs(served, latest(tmp_path), 9)["mine"]["run_count"] == 2


@pytest.mark.parametrize("status", [413, 500])
def test_a_server_that_refuses_artifacts_costs_no_result(tmp_path, served, capsys, status):
    config = write_job(tmp_path, output="results")
    with refusing(served.url, "/api/artifacts/", status) as api, using(api):
        result = graphmill.run(config)
    assert "load: its results could not be shown" in capsys.readouterr().err
    assert {"train", "allreduce", "report"} <= set(result.stages)
    manifest = json.loads((tmp_path / "results" / "manifest.json").read_text())
    assert manifest["run"] == result.run
    assert list(manifest["files"])[-1] == "report.html"


def test_a_run_is_not_complete_while_a_stage_has_no_outcome(tmp_path, webhook):
    class Broken(Listener):
        def note(self, message):
            if message.startswith("mine: done"):
                raise RuntimeError

    config = write_job(tmp_path, train=OFF, output="results", notify={"webhook": webhook.url})
    result = launch("pipeline", read_settings(config), Broken())
    assert (result.state, latest(tmp_path).state) == ("failed", "failed")
    assert "report failed: it did not run" in str(result.failure)
    assert [message["stage"] for message in webhook.messages] == ["report"]
    assert not (tmp_path / "results").exists()


def test_users_text_stays_text_in_the_report_and_the_artifacts(tmp_path, served):
    hostile = "<img src=x onerror=alert(1)>|[a](b)$x^$"
    (tmp_path / "g.tsv").write_text(f"src\tdst\n{hostile}\tb\n{hostile}\tc\n{hostile}\td\n")
    result = graphmill.run(
        tmp_path / "g.tsv", store=tmp_path / "store", report={"title": "<b>"}, quiet=True
    )
    page = Path(result.report).read_text()
    assert "&lt;img src=x onerror=alert(1)&gt;" in page
    assert "<img src=x" not in page
    assert "<h1>&lt;b&gt;</h1>" in page
    shown = {a["key"]: a["data"] for a in served.of_run("artifacts", latest(tmp_path).flow_run)}
    assert r"\<img src\=x onerror\=alert\(1\)\>\|\[a\]\(b\)" in shown["traverse"]


def test_the_shared_data_sets_give_their_known_results(tmp_path, shared_data, scheduler):
    photo = run(shared_data / "labelled" / "amazon_photo", store=tmp_path, scheduler=scheduler)
    trained = photo["stages"]["train"]["metrics"]
    assert (trained["parts"], trained["ranks"]) == (4, 2)
    assert trained["test_accuracy"] >= 0.92

    patterns = {"patterns": ["triangle", "4-clique"]}
    votes = run(shared_data / "graphs" / "wiki-Vote.txt.gz", store=tmp_path, mine=patterns)
    counts = votes["stages"]["mine"]["metrics"]["counts"]
    assert counts == {"triangle": 608_389, "4-clique": 2_077_903}
    assert "label" in votes["skipped"]["train"]


def test_compare_tabulates_each_variant_beside_one_part(tmp_path):
    config = write_job(tmp_path, output="results")
    tried = {"approximations": ["none", "summary"], "overlaps": [0.1, 0.2]}
    result = graphmill.compare(config, quiet=True, **tried)
    rows = {row["variant"]: row for row in result.summary()["comparison"]}
    assert list(rows) == ["one part", "none", "summary 10%", "summary 20%"]
    assert rows["none"]["rows_ratio"] == 1 < rows["summary 10%"]["rows_ratio"] <= 1.11
    assert pq.read_table(tmp_path / "results" / "comparison.parquet").to_pylist() == [
        *rows.values()
    ]


def test_source_names_the_graph_or_else_the_vertex(tmp_path):
    (tmp_path / "g.txt").write_text("6 7\n7 8\n")
    options = {"store": tmp_path, "quiet": True, "report": {"enabled": False}}
    result = graphmill.run(tmp_path / "g.txt", source=7, algorithms=["bfs"], **options)
    assert result.stages["traverse"].table("values")["bfs"].to_pylist() == [1, 0, 1]
    assert graphmill.run(source=result, **options).stages["mine"].cached
    assert "<td>skipped: " in result._repr_html_()


def test_a_run_works_under_a_notebooks_event_loop(tmp_path):
    (tmp_path / "g.txt").write_text("1 2\n2 3\n3 1\n")

    async def cell():
        return run(tmp_path / "g.txt", store=tmp_path / "store", report=OFF)

    summary = asyncio.run(cell())
    assert summary["stages"]["mine"]["metrics"]["counts"]["triangle"] == 1
    assert "no labels" in summary["skipped"]["partition"]


def test_a_run_that_an_earlier_release_left_unfinished_is_resumed(tmp_path):
    fixtures = Path(__file__).parents[1] / "compatibility"
    shutil.copytree(fixtures / "store-1", tmp_path / "store")
    files = {"graph": fixtures / "job/edges.csv", "nodes": fixtures / "job/nodes.csv"}
    failed = latest(tmp_path)
    changes = {"source": "v1", "place": {"platform": "zion"}, **files}
    resumed = graphmill.resume(store=tmp_path / "store", quiet=True, **changes)
    assert (resumed.run, resumed.state) == (failed.id, "completed")
    assert resumed.stages["mine"].metrics["counts"] == failed.stages["mine"]["metrics"]["counts"]


def test_a_features_section_puts_the_whole_table_in_the_output_folder(tmp_path):
    run(write_job(tmp_path, output="out", features={"hops": 1}, train=OFF, partition=OFF))
    assert pq.read_metadata(tmp_path / "out" / "features.parquet").num_rows == 240
