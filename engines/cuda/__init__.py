"""One launch interface for header-free CUDA C++: CuPy on a GPU, an emulator anywhere else.

Importing this package makes no CUDA call, which would tie every forked worker to the first GPU.
"""

from graphmill.engines.cuda.device import CompileError, Device, DeviceArray, KernelFault, Module
from graphmill.engines.cuda.emulator import Emulator
from graphmill.engines.cuda.gpu import Gpu
from graphmill.engines.emulation import emulated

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
    return Emulator() if emulated() else Gpu()
