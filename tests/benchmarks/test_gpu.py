"""The GPU benchmark, through the emulator, as on a machine where only the checkout is."""

import json
import os
import subprocess
import sysconfig
import time
import venv
from argparse import Namespace
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from benchmarks import gpu, gpu_checks, gpu_graphs, gpu_learning, gpu_traversal
from benchmarks.gpu_runner import Section, run_section, run_sections
from graphmill.tasks.cluster.gpu import checks, memory, paths
from tests.support.platforms import needs_emulator
from tests.tasks.cluster.gpu import standin

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "benchmarks" / "gpu.py"
BARE = ("numpy", "scipy", "numba", "torch", "torch-geometric")
ABSENT = ("graphmill", "prefect", "dask", "pydantic", "pyarrow", "pandas", "xgboost", "cugraph")


def with_requirements(names):
    found, waiting = {}, list(names)
    while waiting:
        package = metadata.distribution(waiting.pop())
        if found.setdefault(package.name, package) is package:
            needs = map(Requirement, package.requires or ())
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found.values()


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """A new virtual environment, with links to only what a bare box has."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for package in with_requirements(BARE):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    return folder / "bin" / "python"


def run(python, folder, *arguments, emulator=True):
    dropped = ("PYTHONPATH", "GRAPHMILL_CUDA")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    environment |= {"GRAPHMILL_CUDA": "emulator"} if emulator else {}
    command = [python, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@needs_emulator
def test_a_bare_box_runs_every_case_whose_library_it_has(bare_python):
    found = f"import importlib.util as u; print([n for n in {ABSENT} if u.find_spec(n)])"
    assert run(bare_python, ROOT, "-c", found).stdout == "[]\n"
    patterns = ["--patterns", "4-clique", "feed-forward"]
    done = run(bare_python, ROOT, "-m", "tests.benchmarks.gpu_dry_run", *patterns)
    assert done.returncode == 0, done.stderr
    sections = json.loads(done.stdout)

    absent = {"cudf": "cuDF", "cugraph": "cuGraph", "xgboost": "XGBoost"}
    skipped = {library: f"{name} is not installed" for library, name in absent.items()}
    expected = {path: skipped.get(each.library, {}) for path, each in paths.every().items()}
    assert sections.pop("check") == expected
    assert sections.pop("trees") == skipped["xgboost"]
    assert sections.pop("communities") == sections.pop("cugraph") == skipped["cugraph"]
    assert set(sections) == {"pagerank", "training", "mining", "features", "recommending"}
    assert all(case["speedup"] > 0 for cases in sections.values() for case in cases.values())
    assert all(case["matches"] > 0 and case["compared"] for case in sections["mining"].values())


@needs_emulator
def test_the_script_outlasts_a_failing_case_and_writes_one_report(bare_python, tmp_path):
    chosen = ["--sections", "mining", "cugraph", "--patterns", "no-such-pattern", "triangle"]
    done = run(bare_python, tmp_path, SCRIPT, "--minutes", "99", *chosen)
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("EMULATED")
    (file,) = tmp_path.iterdir()
    report = json.loads(file.read_text())
    assert (file.name, report["emulated"], report["finished"]) == ("gpu-report.json", True, True)
    assert report["versions"]["numba"] == metadata.version("numba")
    assert report["versions"]["pyarrow"] is None
    assert [(case["section"], case["case"], case["outcome"]) for case in report["cases"]] == [
        ("device", "open", "passed"),
        ("mining", "no-such-pattern", "failed"),
        ("mining", "triangle", "passed"),
        ("cugraph", "all", "skipped"),
    ]
    assert "unknown name" in report["cases"][1]["error"].splitlines()[0]
    assert report["cases"][2]["figures"]["matches"] > 0


def test_on_hardware_a_check_has_the_pool_that_doctor_gives_it(monkeypatch):
    calls = []
    monkeypatch.delenv("GRAPHMILL_CUDA", raising=False)
    monkeypatch.setattr(memory, "share_pool", lambda with_torch: calls.append(with_torch))
    monkeypatch.setattr(checks, "run", calls.append)
    gpu_checks.checks(Namespace())["train"]()
    assert calls == [True, "train"]


def test_without_a_gpu_the_report_says_why(bare_python, tmp_path):
    done = run(bare_python, tmp_path, SCRIPT, "--output", "mine.json", emulator=False)
    report = json.loads((tmp_path / "mine.json").read_text())
    (case,) = report["cases"]
    assert (done.returncode, report["emulated"], case["outcome"]) == (1, False, "failed")
    assert "the GPU needs CuPy" in case["error"]


@needs_emulator
def test_the_sections_that_need_other_libraries(monkeypatch):
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    monkeypatch.setattr("graphmill.engines.ranking.trees.MAX_ROUNDS", 3)
    for module in (gpu_graphs, gpu_traversal):
        monkeypatch.setattr(module, "require", lambda library: None)
    options, sections = gpu.parse_options([]), [gpu_learning.trees, gpu_graphs.communities]
    standin.install()
    try:
        cases = [
            case for each in (*sections, gpu_traversal.cugraph) for case in each(options).values()
        ]
        assert [case()["speedup"] > 0 for case in cases] == [True] * 6
    finally:
        standin.remove()


def faulty(name, weight=1):
    return Section(name, f"tests.benchmarks.gpu_faults:{name}", weight)


def test_a_new_process_goes_on_after_each_failure_or_crash():
    sections = [faulty("broken"), faulty("troubled")]
    broken, *cases = run_sections(sections, Namespace(), time.monotonic() + 600)
    assert (broken.case, broken.outcome) == ("all", "failed")
    assert {
        case.case: (case.outcome, case.error.splitlines()[0]) for case in cases if case.error
    } == {
        "lacks a library": ("skipped", "no_such_library is not installed"),
        "skips": ("skipped", "no second GPU"),
        "fails": ("failed", "ValueError: an illegal address"),
        "lacks a module of ours": (
            "failed",
            "ModuleNotFoundError: No module named 'benchmarks.no_such_module'",
        ),
        "crashes": ("crashed", "its process ended with status -9"),
    }
    first, second, third, fourth = (case.figures["pid"] for case in cases if not case.error)
    assert first == second != third != fourth


def test_a_case_that_hangs_is_killed_and_leaves_time_for_the_next(monkeypatch):
    monkeypatch.setattr("benchmarks.gpu_runner._CASE_SHARE", 0.001)
    found = run_section(faulty("hanging"), Namespace(), time.monotonic() + 300)
    assert [(each.case, each.outcome) for each in found] == [
        ("hangs", "timed out"),
        ("after", "passed"),
    ]
    (late,) = run_section(faulty("hanging"), Namespace(), time.monotonic())
    assert (late.outcome, "--sections hanging" in late.error) == ("not run", True)
