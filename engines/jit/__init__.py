"""Kernels: functions that Numba compiles once, and that later processes load without Numba."""

from graphmill.engines.jit.declarations import cgutils, inlined, instruction, ir, jitted, types
from graphmill.engines.jit.instructions import (
    compare_and_swap,
    fetch_add,
    lowest_bit,
    popcount,
    prefetch,
)
from graphmill.engines.jit.kernels import kernel, loading_seconds

__all__ = [
    "cgutils",
    "compare_and_swap",
    "fetch_add",
    "inlined",
    "instruction",
    "ir",
    "jitted",
    "kernel",
    "loading_seconds",
    "lowest_bit",
    "popcount",
    "prefetch",
    "types",
]
