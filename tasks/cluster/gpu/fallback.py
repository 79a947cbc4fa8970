"""Doing a piece of work on this process's GPU, or on the CPU if it does not fit there."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from graphmill.tasks.cluster.gpu.memory import is_out_of_memory

if TYPE_CHECKING:
    from graphmill.engines.cuda import Device

R = TypeVar("R")


def on_gpu_if_it_fits(work: Callable[[Device | None], R], gpu: bool) -> tuple[R, bool]:
    """The result, and whether the GPU made it. `work` gets None for the CPU, and may run twice."""
    if gpu:
        from graphmill.engines import cuda

        try:
            return work(cuda.open_device()), True
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        # An error from another thread is in a reference cycle with the work's device arrays.
        gc.collect()
    return work(None), False
