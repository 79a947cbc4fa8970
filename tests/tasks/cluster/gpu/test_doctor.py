"""The checks behind `--device auto` and `graphmill doctor`, through the emulator."""

import json
import os

import pytest

from graphmill.storage.store import Store
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import check_runner, diagnostics, paths
from tests.support.platforms import needs_emulator

BFS = {"algorithms": ["bfs"], "source": "0"}
PLANTED = """
from graphmill.engines.cuda import Emulator

download = Emulator.download
def spoiled(device, array):
    values = download(device, array)
    if len(values) > 1000:
        {fault}
    return values
Emulator.download = spoiled
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine that has never been checked. `machine(fault)` spoils what new processes compute."""
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    monkeypatch.setattr(check_runner, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return lambda fault: (tmp_path / "sitecustomize.py").write_text(PLANTED.format(fault=fault))


@needs_emulator
def test_auto_checks_a_path_once_for_each_version(
    run_stage, path_graph, machine, heard, monkeypatch
):
    def device():
        result = run_stage("traverse", path_graph, force=True, listener=heard, traverse=BFS)
        assert result.output.read("values")["bfs"].to_pylist() == [0, 1, 2, 3]
        return result.output.manifest["device"]

    assert (device(), heard.warnings) == ("gpu", [])
    machine("values[7] += 1")
    assert (device(), heard.warnings) == ("gpu", [])
    upgraded = devices.versions() | {"cupy": "99"}
    monkeypatch.setattr(devices, "versions", lambda: upgraded)
    assert device() == "cpu"
    (warning,) = heard.warnings
    assert "bfs stays off the GPU, where it failed its check" in warning
    assert "1 of 1100 values differ" in warning
    forced = run_stage("traverse", path_graph, force=True, traverse=BFS, cluster={"device": "gpu"})
    assert forced.output.manifest["device"] == "gpu"


@needs_emulator
def test_a_crash_fails_only_its_own_path_and_a_busy_gpu_is_not_remembered(machine):
    machine(
        "raise MemoryError('cudaErrorMemoryAllocation') if values.dtype == 'f4' else SystemExit(7)"
    )
    found = check_runner.check(["bfs", "pagerank"])
    assert "ended with status 7" in found["bfs"]
    assert "MemoryError" in found["pagerank"]
    assert [check_runner._file(path).exists() for path in found] == [True, False]


@needs_emulator
def test_doctor_exits_with_1_for_a_wrong_path(machine, monkeypatch):
    from click.testing import CliRunner

    from graphmill.commands import doctor

    machine("values[7] += 1")
    few = {name: paths.every()[name] for name in ("bfs", "load")}
    monkeypatch.setattr(paths, "every", lambda: few)
    done = CliRunner().invoke(doctor)
    assert done.exit_code == 1
    assert "problem: this machine: bfs failed its check" in done.stdout
    assert "the emulator cannot run cuDF" in done.stdout


@pytest.mark.skipif(bool(devices.installed_gpus()), reason="this machine has a GPU")
def test_doctor_on_workers_with_no_gpu(cli, scheduler):
    found = cli.json("doctor", "--scheduler", scheduler)
    assert found["problems"] == []
    for machine in (found, *found["workers"].values()):
        assert machine["versions"]["numba"] == __import__("numba").__version__
        assert {each["obstacle"] for each in machine["paths"].values()} == {
            "no NVIDIA GPU is visible"
        }
    assert len(found["workers"]) == 2
    assert json.loads((cli.folder / ".graphmill" / "store.json").read_text())
    assert not list((cli.folder / ".graphmill").glob("doctor-*"))


def test_a_worker_tells_of_other_versions_and_a_store_out_of_reach(scheduler, monkeypatch):
    ours = devices.versions() | {"numba": "0.1"}
    # An older graphmill lists fewer packages.
    del ours["numpy"]
    monkeypatch.setattr(devices, "versions", lambda: ours)
    # Each process has its own file system in memory.
    workers = diagnostics.diagnose_workers(scheduler, Store.open("memory://doctor").root)
    assert len(workers) == 2
    for store, version in (worker.problems for worker in workers.values()):
        assert "cannot read and write the store" in store
        assert "and we have 0.1" in version


def test_doctor_shows_a_package_and_a_path_that_the_workers_do_not_know(
    scheduler, monkeypatch, tmp_path, capsys
):
    from graphmill import doctor

    ours, known = devices.versions() | {"newer": "1.5"}, {"extra": paths.every()["bfs"]}
    monkeypatch.setattr(devices, "versions", lambda: ours)
    monkeypatch.setattr(paths, "every", lambda: known)
    doctor.report(scheduler, str(tmp_path / "store"), as_json=False)
    said = capsys.readouterr().out
    assert "1.5, –" in said
    assert "a worker lacks" in said


@pytest.mark.gpu
@pytest.mark.parametrize("path", paths.every())
def test_on_hardware(path):
    if reason := paths.obstacle(path):
        pytest.skip(reason)
    assert check_runner.check([path]) == {path: None}
