import subprocess
import sys

import pytest
from click.testing import CliRunner

from graphmill.cli import graphmill
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import Store

HEAVY = {"dask", "distributed", "matplotlib", "numba", "numpy", "prefect", "pyarrow", "torch"}


@pytest.fixture
def triangle(tmp_path):
    (tmp_path / "g.txt").write_text("1 2\n2 3\n3 1\n3 4\n")
    return "g.txt"


def imported_by(folder, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "graphmill", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_and_a_reused_stage_import_nothing_heavy(tmp_path, triangle):
    assert imported_by(tmp_path, "--help").isdisjoint(HEAVY | {"pydantic"})
    assert imported_by(tmp_path, "mine", triangle).isdisjoint({"distributed", "prefect", "torch"})
    assert imported_by(tmp_path, "mine", triangle).isdisjoint(HEAVY)


@pytest.mark.parametrize("stage", ["mine", "traverse"])
def test_compiled_kernels_need_neither_numba_nor_pandas(tmp_path, triangle, stage):
    imported_by(tmp_path, stage, triangle)
    again = imported_by(tmp_path, stage, triangle, "--store", "other")
    assert "llvmlite" in again
    assert again.isdisjoint({"numba", "pandas", "scipy"})


@pytest.mark.parametrize("name", graphmill.list_commands(None))
def test_every_command_has_help(name):
    shown = CliRunner().invoke(graphmill, [name, "--help"])
    assert shown.exit_code == 0
    assert "--json" in shown.output or "--store" in shown.output


def test_a_summary_is_one_object_and_a_reused_one_repeats_it(cli, triangle):
    first = cli.json("mine", triangle, "--pattern", "triangle", "--pattern", "wedge")
    assert first["metrics"]["counts"] == {"triangle": 1, "wedge": 5}
    assert {"total", "prepare", "compile", "kernel"} <= set(first["seconds"])
    assert not first["cached"]
    again = cli.json(
        "mine", triangle, "--pattern", "triangle", "--pattern", "wedge", "--threads", 1
    )
    assert again == first | {"cached": True}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mine", "absent.txt"], ["absent.txt", "no such file"]),
        (["load", "bad.txt"], ["bad.txt", "line 3"]),
        (["train", "g.txt"], ["label"]),
        (["train", "g.txt", "--epochs", "many"], ["--epochs", "'many'"]),
        (["run", "g.txt", "--set", "train.epocs=5"], ["train.epocs", "train.epochs"]),
        (["run", "absent.yaml"], ["absent.yaml"]),
        (["mine", "g.txt", "--device", "gpu"], ["--device gpu", "no NVIDIA GPU"]),
        (["resume"], ["no store"]),
        (["serve", "--cron", "daily", "--set", "load.graph=g.txt"], ["--cron", "five fields"]),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, tmp_path, triangle, arguments, words):
    (tmp_path / "bad.txt").write_text("1 2\n2 3\n4\n3 1\n")
    cli.env = {"CUDA_VISIBLE_DEVICES": ""}
    (message,) = cli.refusal(*arguments).splitlines()
    assert [word for word in words if word not in message] == []


def test_runs_shows_what_changed(cli, tmp_path):
    runs = Runs(Store.open(tmp_path / ".graphmill"))
    for name, epochs, accuracy in (("monday", 10, 0.5), ("tuesday", 20, 0.75)):
        settings = {"load": {"graph": "/data/g.txt"}, "train": {"epochs": epochs}}
        metrics = {"test_accuracy": accuracy, "parts": 4}
        stages = {"train": {"state": "completed", "cached": False, "metrics": metrics}}
        runs.save(Run("pipeline", settings, name, "completed", stages=stages))
    assert [run["run"] for run in cli.json("runs")["runs"]] == ["monday", "tuesday"]
    assert cli.json("runs", "mon", "latest") == {
        "settings": {"train.epochs": [10, 20]},
        "metrics": {"train.test_accuracy": [0.5, 0.75]},
    }
    assert "+50.0%" in cli("runs", "mon", "tue").stdout
    assert "test_accuracy" in cli("runs", "latest").stdout
