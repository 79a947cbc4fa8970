import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from graphmill.engines.jit import kernel

HELPER = """
from graphmill.engines.jit import inlined

OFFSET = {offset}

@inlined
def shifted(value):
    return value + OFFSET
"""
PROGRAM = """
import sys
import numpy as np
from graphmill.engines.jit import kernel
from helper import shifted

@kernel
def squares(count):
    if count < 0:
        raise ValueError("negative")
    values = np.empty(count, np.int64)
    for i in range(count):
        values[i] = i * i
    return values

@kernel
def total(count):
    found = 0
    for value in squares(count):
        found += value
    return shifted(found)

print(total(4), "numba" in sys.modules)
if sys.argv[1:]:
    print(squares(3).tolist(), total(np.int32(3)))
    try:
        total(-1)
    except ValueError as error:
        print(error)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "helper.py").write_text(HELPER.format(offset=0))

    def run(*arguments, **variables):
        variables |= {"GRAPHMILL_CACHE": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "program.py", *arguments]
        return subprocess.check_output(command, text=True, env=os.environ | variables).splitlines()

    return run


def test_a_kept_kernel_runs_without_numba_and_beside_it(run):
    assert run() == ["14 True"]
    assert run() == ["14 False"]
    # The first run compiles two more after loading one. The second loads all three.
    for _ in range(2):
        assert run("more") == ["14 False", "[0, 1, 4] 5", "negative"]


def test_of_two_processes_that_need_a_kernel_one_compiles_it(run):
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda _: run(), range(2))) == [["14 False"], ["14 True"]]


def test_a_kernel_is_compiled_again_when_anything_that_it_uses_changes(run, tmp_path):
    assert run() == ["14 True"]
    (tmp_path / "helper.py").write_text("# Only a comment.\n" + HELPER.format(offset=0))
    assert run() == ["14 False"]
    (tmp_path / "helper.py").write_text(HELPER.format(offset=100))
    assert run() == ["114 True"]
    assert run(NUMBA_CPU_NAME="generic") == ["114 True"]


def test_a_damaged_file_is_replaced(run, tmp_path):
    run()
    (file,) = (tmp_path / "cache" / "kernels").iterdir()
    content = file.read_bytes()
    for damaged in (b"", content[:2000] + bytes(64) + content[2064:-1]):
        file.write_bytes(damaged)
        assert run() == ["14 True"]
    assert run() == ["14 False"]


class Pair(NamedTuple):
    values: np.ndarray
    scale: float


@kernel
def weighted_sum(pair, start=0):
    total = start
    for value in pair.values:
        total += value * pair.scale
    return total


def test_each_kind_of_argument_gets_its_own_code():
    values = np.arange(6)
    assert weighted_sum(Pair(values, 2)) == 30
    assert weighted_sum(Pair(values[::2], 2), start=1) == 13
    assert weighted_sum(Pair(values.astype(np.float32) / 2, 2)) == 15
    assert weighted_sum(Pair(values, 0.5)) == 7.5
    with pytest.raises(TypeError, match="not list"):
        weighted_sum(Pair([1], 2))


def test_a_kernel_is_pickled_by_name():
    from graphmill.engines.traversal.dijkstra import dijkstra

    assert pickle.loads(pickle.dumps(dijkstra)) is dijkstra


def test_a_kernel_runs_where_there_is_no_home(monkeypatch):
    for variable in ("GRAPHMILL_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert kernel(lambda value: value + 1)(1) == 2
