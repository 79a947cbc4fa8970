"""The two network stages on the traffic and the sizes of a real training."""

import pytest

from graphmill.configs.errors import InputError
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import Store
from graphmill.tasks.runtime.results import findings_of
from tests.support.jobs import write_job


def test_recorded_traffic_is_replayed_and_the_model_placed(run_stage, tmp_path):
    folder = write_job(tmp_path / "job").parent
    job = {
        "graph": folder / "edges.csv",
        "load": {"nodes": folder / "nodes.parquet"},
        "cluster": {"workers": 1},
        "approximate": {"approximation": "halo"},
        "train": {"epochs": 3, "hidden": 8, "embedding_dim": 4},
    }
    trained, result = run_stage("train", **job), run_stage("allreduce", **job)
    calls = [r for r in trained.table("traffic").to_pylist() if r["collective"] == "allreduce"]
    times = result.table("times").to_pylist()
    assert {row["collective"] for row in times} == {"allreduce", "all-to-all"}
    for algorithm in ("ring", "aggregation-tree", "planned"):
        timed = {row["bytes"] for row in times if row["algorithm"] == algorithm}
        assert timed == {call["bytes"] for call in calls}
    assert trained.metrics["dense_bytes"] in timed

    rows = {(r["algorithm"], r["ranks"]): r for r in result.table("forecast").to_pylist()}
    ring, tree = rows["ring", 1024], rows["aggregation-tree", 1024]
    each = (c["calls_per_step"] * 2046 * (c["bytes"] / (4096 * 12.5e9) + 1e-6) for c in calls)
    assert ring["allreduce_seconds"] == pytest.approx(sum(each))
    assert ring["compute_seconds"] == pytest.approx(trained.metrics["compute_seconds"] / 1024)
    assert ring["efficiency"] < tree["efficiency"] < rows["aggregation-tree", 2]["efficiency"] < 1
    titles = [finding.title for finding in findings_of(result.output)]
    assert all("simulated" in title for title in titles if title.startswith(("Time", "Step")))
    assert "A training step (simulated)" in titles

    # Measured allreduces say nothing of the all-to-alls, so they give no step time.
    (measured := tmp_path / "nccl.csv").write_text("bytes,time_us\n1,10\n1000000,10\n")
    found = findings_of(run_stage("allreduce", **job, allreduce={"calibrate": measured}).output)
    (row,) = next(each.rows for each in found if each.title.startswith("A training step"))
    assert row[3].endswith("µs")
    assert row[4:] == [None] * 3

    placed = run_stage("place", **job)
    assert (placed.metrics["embedding_bytes"], placed.metrics["batch"]) == (240 * 4 * 4, 240)
    assert placed.metrics["dense_bytes"] == trained.metrics["dense_bytes"]
    keys = {"load": run_stage("load", **job).key, "train": trained.key}
    run = Run("pipeline", {}, stages={name: {"key": key} for name, key in keys.items()})
    Runs(Store.open(str(tmp_path / "store"))).save(run)
    assert run_stage("place", place={"run": run.id}).metrics == placed.metrics


@pytest.mark.parametrize("stage", ["allreduce", "place"])
def test_without_training_there_is_nothing_to_work_on(run_stage, tmp_path, stage):
    (graph := tmp_path / "edges.txt").write_text("0 1\n1 2\n2 3\n3 0\n")
    with pytest.raises(InputError, match="nothing was trained"):
        run_stage(stage, graph)
    sizes = {"allreduce": {"bytes": "1MiB"}, "place": {"dense_bytes": "1MiB"}}
    assert run_stage(stage, graph, **sizes).outputs
