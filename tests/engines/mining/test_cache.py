import os
import subprocess
import sys

from graphmill.engines.mining.cpu.cache import load_kernel

SOURCE = """
from graphmill.engines.mining.cpu.intrinsics import bare_kernel
@bare_kernel
def search(n):
    return n + 1
"""
COUNT = f"""
import sys
from graphmill.engines.mining.cpu.cache import load_kernel
search = load_kernel({SOURCE!r})
print(search(41), "numba" in sys.modules)
"""


def run_at_once(folder, processes):
    environment = os.environ | {"GRAPHMILL_CACHE": str(folder)}
    started = [
        subprocess.Popen(
            [sys.executable, "-c", COUNT], env=environment, stdout=subprocess.PIPE, text=True
        )
        for _ in range(processes)
    ]
    return [process.communicate()[0].split() for process in started]


def test_processes_may_compile_at_once_and_later_ones_load_from_disk(tmp_path):
    assert [answer for answer, _ in run_at_once(tmp_path, 2)] == ["42", "42"]
    assert run_at_once(tmp_path, 1) == [["42", "False"]]
    assert len(list(tmp_path.glob("kernels/*"))) == 1


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GRAPHMILL_CACHE", str(tmp_path / "file"))
    assert load_kernel(SOURCE)(41) == 42
