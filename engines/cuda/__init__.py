"""One launch interface for header-free CUDA C++: CuPy on a GPU, an emulator anywhere else.

Importing this package makes no CUDA call, which would tie every forked worker to the first GPU.
"""

import os

from graphmill.engines.cuda.device import CompileError, Device, DeviceArray, KernelFault, Module
from graphmill.engines.cuda.emulator import Emulator
from graphmill.engines.cuda.gpu import Gpu
from graphmill.engines.errors import Refusal

__all__ = [
    "CompileError",
    "Device",
    "DeviceArray",
    "Emulator",
    "KernelFault",
    "Module",
    "open_device",
]


def open_device() -> Device:
    """This process's GPU, or the emulator if GRAPHMILL_CUDA asks for it.

    Call it in the worker, never in a parent that has yet to start them.
    """
    choice = os.environ.get("GRAPHMILL_CUDA", "")
    if choice not in ("", "emulator"):
        raise Refusal(f"GRAPHMILL_CUDA is {choice!r}: set it to 'emulator', or leave it unset")
    return Emulator() if choice else Gpu()
