"""The divided traversals' kernels. Their check compares them with NumPy."""

import subprocess
import sys

import pytest

from graphmill.engines.traversal.cuda import source, sweeps, sweeps_check
from tests.engines.cuda.support import assert_compiles_without_spills, each_device, open_target


@each_device
def test_sums_and_minima_are_numpys(target):
    sweeps_check.check(open_target(target))


@pytest.mark.parametrize("target", ["sanitized", "races"])
def test_the_kernels_pass_the_checks(target):
    sweeps_check.check(open_target(target))


def test_the_check_finds_hops_that_wrap_around(monkeypatch):
    wrapping = source.source("sweeps").replace("if (sum <= ~0u) ", "")
    monkeypatch.setattr(
        sweeps,
        "source",
        lambda unit, dtype: wrapping if dtype == "f8" else source.source(unit, dtype),
    )
    with pytest.raises(AssertionError, match="not equal"):
        sweeps_check.check(open_target("forward"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_nvrtc_compiles_without_spills(dtype):
    assert_compiles_without_spills(source.source("sweeps", dtype))


def test_the_check_needs_neither_dask_nor_arrow():
    program = f"import sys, {sweeps_check.__name__}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    assert not {"dask", "pyarrow", "pydantic"} & set(imported)
