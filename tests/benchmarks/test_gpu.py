"""The GPU benchmark, through the emulator, as on a machine where only the checkout is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from graphmill.engines.cuda import Emulator
from graphmill.engines.generators import kronecker
from tests.support.platforms import needs_emulator
from tests.tasks.cluster.gpu import standin

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
BARE = """
import importlib.util, runpy, sys
absent = "click dask distributed pandas prefect pyarrow pydantic pymetis rich yaml".split()
sys.modules.update(dict.fromkeys(absent))
find_spec = importlib.util.find_spec
importlib.util.find_spec = lambda name, *a: None if name == "graphmill" else find_spec(name, *a)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
assert not hasattr(sys.modules["graphmill"], "__file__")
"""


@pytest.mark.parametrize(
    ("sections", "rows"),
    [
        ("check pagerank mining", ["| train ", "| tocab-push ", "| 4-clique "]),
        pytest.param(
            "training cugraph", ["agree with PyG", "cuGraph"], marks=pytest.mark.exhaustive
        ),
    ],
)
@needs_emulator
def test_it_runs_from_a_plain_checkout_and_says_it_is_emulated(tmp_path, sections, rows):
    command = [
        sys.executable,
        "-c",
        BARE,
        SCRIPT,
        "--minutes",
        "99",
        "--sections",
        *sections.split(),
    ]
    environment = os.environ | {"GRAPHMILL_CUDA": "emulator"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(row in done.stdout for row in rows)
    assert done.stdout.count("EMULATED") == len(rows) + ("check" in sections)


@needs_emulator
def test_the_comparison_with_cugraph(capsys):
    from benchmarks import gpu

    standin.install()
    try:
        gpu.beside_cugraph(kronecker(6), Emulator(), 1, wrong := [])
    finally:
        standin.remove()
    assert wrong == []
    assert "| triangles " in capsys.readouterr().out
