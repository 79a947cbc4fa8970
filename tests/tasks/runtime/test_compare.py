import pytest

from graphmill.configs.compare import CompareSettings
from graphmill.tasks.runtime import compare
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.runner import run_stage
from graphmill.tasks.runtime.settings import read_settings
from tests.engines.gnn.support import planted
from tests.tasks.stages.train.support import write_graph


def test_each_variant_is_averaged_over_its_seeds_beside_the_baseline(tmp_path):
    given = {
        "store": tmp_path / "store",
        "load": {"graph": write_graph(tmp_path / "graph", planted(300, noise=4))},
        "partition": {"method": "random"},
        "train": {"epochs": 20, "dropout": 0},
        "cluster": {"workers": 1, "threads": 1},
    }
    wanted = CompareSettings(
        approximations=["none", "sample", "halo"], overlaps=[0.2, 0.4], seeds=2
    )
    runs = compare.variants(read_settings(None, given), wanted)
    trained = {variant: run_stage("train", s, Listener()).output for variant, s in runs.items()}
    comparison = compare.tabulate(trained)
    rows = {row["variant"]: row for row in comparison.table().to_pylist()}
    assert list(rows) == ["one part", "none", "sample 20%", "sample 40%", "halo"]
    assert [row["rows"] for row in rows.values()][:4] == [300, 300, 360, 420]
    scores = [out.metrics["test_accuracy"] for v, out in trained.items() if v.label == "none"]
    assert rows["none"]["test_accuracy"] == pytest.approx(sum(scores) / 2)
    assert rows["none"]["accuracy_change"] < rows["halo"]["accuracy_change"] == 0
    assert len(comparison.findings()[0].rows) == 5


def test_summary_and_refresh_are_left_out_when_there_are_embeddings():
    settings = read_settings(None, {"train": {"embedding_dim": 4}})
    asked = CompareSettings(approximations=[*CompareSettings().approximations, "refresh"])
    tried = {variant.approximation for variant in compare.variants(settings, asked)}
    assert tried == {"one part", "none", "sample", "ghost", "halo"}
