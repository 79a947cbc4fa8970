"""`features`, `rank` and `recommend` on their GPU paths, through the emulator."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from pandas.testing import assert_frame_equal

import graphmill
from graphmill.engines.cuda import Emulator
from graphmill.engines.errors import Refusal
from graphmill.engines.ranking import trees
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import checks, memory, paths
from graphmill.tasks.data.recommender import serving
from tests.support.platforms import needs_emulator
from tests.support.tastes import tastes

EDGES = tastes(users=40, items=48, each=8)
QUICK = {"embedding_dim": 8, "temperature": 0.2, "epochs": 4, "top": 5}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    return {"store": tmp_path / "store", "quiet": True, "force": True, "threads": 2}


def crowd_the_gpu(monkeypatch):
    monkeypatch.setattr("graphmill.engines.cuda.open_device", lambda: Emulator(memory=1500))


def device_of(result):
    return result.output.manifest["device"]


def assert_same_lists(result, wanted):
    found, wanted = (each.table("recommendations").to_pandas() for each in (result, wanted))
    assert_frame_equal(found, wanted, rtol=1e-3, atol=1e-4)


@needs_emulator
@pytest.mark.parametrize("directed", [False, True])
def test_features_are_the_cpus_and_go_there_if_memory_ends(here, directed, monkeypatch):
    nodes = pd.DataFrame({"id": range(48), "joined": 1.7e9 + np.arange(48)})
    alone = {"mine": {"enabled": False}, "traverse": {"enabled": False}}

    def features(device):
        return graphmill.features(
            EDGES[["src", "dst"]], nodes=nodes, directed=directed, device=device, **here, **alone
        )

    wanted, found = features("cpu").table("features").to_pandas(), features("gpu")
    assert (device_of(found), found.warnings) == ("gpu", [])
    assert_frame_equal(found.table("features").to_pandas(), wanted, check_exact=True)
    crowd_the_gpu(monkeypatch)
    found = features("gpu")
    assert device_of(found) == "cpu"
    assert "columns were aggregated on the CPU" in found.warnings[0]
    assert_frame_equal(found.table("features").to_pandas(), wanted, check_exact=True)


@needs_emulator
def test_recommend_and_predict_give_the_cpus_lists(here, monkeypatch):
    monkeypatch.setattr("graphmill.engines.recommending.filter_fitting.MOST_TRIALS", 2)
    edges = EDGES[["src", "dst"]]
    wanted, found = (graphmill.recommend(edges, device=d, **here, **QUICK) for d in ("cpu", "gpu"))
    assert (device_of(wanted), device_of(found)) == ("cpu", "gpu")
    assert set(found.metrics["candidates"]) == {"filter", "embedding", "blend"}
    assert found.metrics["candidates"] == pytest.approx(wanted.metrics["candidates"], abs=0.01)

    def predict():
        model = wanted.metrics["model_file"]
        return graphmill.predict(edges, model_file=model, top=5, device="gpu", **here)

    served = predict()
    assert device_of(served) == "gpu"
    assert_same_lists(served, wanted)
    crowd_the_gpu(monkeypatch)
    served = predict()
    assert device_of(served) == "cpu"
    assert "40 of 40 users were scored on the CPU" in served.warnings[0]
    assert_same_lists(served, wanted)
    found = graphmill.recommend(edges, device="gpu", model="filter", **here)
    assert (device_of(found), len(found.warnings)) == ("cpu", 2)
    assert "the models were tuned on the CPU" in found.warnings[0]


@needs_emulator
@pytest.mark.parametrize(("memory", "reads"), [(1 << 20, ["gpu"]), (1500, ["gpu", "cpu"])])
def test_a_model_is_read_once_for_all_pieces_of_users(here, monkeypatch, memory, reads):
    monkeypatch.setattr("graphmill.engines.recommending.filter_fitting.MOST_TRIALS", 1)
    edges, gpu, made = EDGES[["src", "dst"]], Emulator(memory=memory), []
    wanted = graphmill.recommend(edges, model="filter", device="cpu", **here)
    read = serving.read_recommender

    def counted(saved, room, device):
        made.append("gpu" if device else "cpu")
        return read(saved, room, device)

    monkeypatch.setattr(serving, "read_recommender", counted)
    monkeypatch.setattr(serving, "_GPU_PIECE_USERS", 15)
    monkeypatch.setattr("graphmill.engines.cuda.open_device", lambda: gpu)
    served = graphmill.predict(edges, model_file=wanted.metrics["model_file"], device="gpu", **here)
    assert (made, gpu.free_memory()) == (reads, memory)
    assert_same_lists(served, wanted)


@needs_emulator
def test_a_schedulers_workers_fit_the_filter_and_aggregate(here, scheduler):
    def set_emulator(on):
        import os

        os.environ.update(GRAPHMILL_CUDA="emulator") if on else os.environ.pop("GRAPHMILL_CUDA")

    edges, alone = EDGES[["src", "dst"]], {"mine": {"enabled": False}}
    alone["traverse"] = alone["mine"]

    def run(**cluster):
        return (
            graphmill.recommend(edges, model="filter", **here, **cluster),
            graphmill.features(edges, directed=True, **alone, **here, **cluster),
        )

    with Client(scheduler, set_as_default=False) as client:
        client.run(set_emulator, True)
        try:
            lists, table = run(device="gpu", scheduler=scheduler)
        finally:
            client.run(set_emulator, False)
    wanted_lists, wanted_table = run(device="cpu")
    assert (device_of(lists), device_of(table)) == ("gpu", "gpu")
    assert lists.metrics["val_ndcg"] == pytest.approx(wanted_lists.metrics["val_ndcg"], abs=0.01)
    assert_frame_equal(*(each.table("features").to_pandas() for each in (table, wanted_table)))


@needs_emulator
@pytest.mark.parametrize("path", ["features", "top items"])
def test_a_check_notices_a_wrong_value(here, path, monkeypatch):
    checks.run(path)
    download = Emulator.download

    def spoiled(device, array):
        values = download(device, array)
        return values * 1.001 if values.dtype.kind == "f" else values

    monkeypatch.setattr(Emulator, "download", spoiled)
    with pytest.raises(checks.Mismatch, match="values differ"):
        checks.run(path)


def test_the_trees_check_notices_a_poor_model(here, monkeypatch):
    checks.run("trees")
    margins, signs = trees.margins, iter([-1, 1])
    monkeypatch.setattr(trees, "margins", lambda *given: next(signs) * margins(*given))
    with pytest.raises(checks.Mismatch, match="the precision is"):
        checks.run("trees")


def test_xgboost_running_out_of_gpu_memory_gives_advice(monkeypatch):
    import xgboost

    def run_out(*_, **__):
        raise xgboost.core.XGBoostError("Memory allocation error on worker 0: Caching allocator")

    monkeypatch.setattr(xgboost, "train", run_out)
    monkeypatch.setattr(trees, "NEEDS_OWN_PROCESS", False)
    rows = trees.Examples(np.eye(2, dtype=np.float32), np.arange(2))
    with pytest.raises(Refusal, match="lower --hops"), memory.explain_gpu_oom("rank"):
        trees.fit_classifier(rows, rows, 0, 1, gpu=True)


@pytest.mark.skipif(trees.built_for_cuda(), reason="this XGBoost is built with CUDA")
@pytest.mark.filterwarnings("ignore:.*(GPU|CUDA)")
def test_an_xgboost_that_cannot_use_the_gpu_is_not_taken_for_one_that_does(monkeypatch):
    monkeypatch.setattr(devices, "why_no_gpu", lambda: None)
    monkeypatch.setattr(trees, "NEEDS_OWN_PROCESS", False)
    assert "built without CUDA" in paths.obstacle("trees")
    with pytest.raises(Refusal, match="XGBoost cannot use the GPU"):
        checks.run("trees")
