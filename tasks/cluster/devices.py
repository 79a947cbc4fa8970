"""The GPUs of this process, found without initialising CUDA, which would pin workers to GPU 0."""

import os
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from itertools import takewhile

from graphmill.configs.errors import InputError
from graphmill.engines import emulation
from graphmill.engines.errors import Refusal

# Wheels carry the CUDA version in their names, and conda's packages do not.
_SUFFIXES = ("", "-cu13", "-cuda13x", "-cu12", "-cuda12x", "-cpu")
# The first NVIDIA driver for each major version of CUDA.
_FIRST_DRIVERS = {13: 580, 12: 525}
_PACKAGES = (
    "graphmill numpy numba pyarrow distributed torch cupy rmm cudf cugraph dask-cuda xgboost"
)


def emulated() -> bool:
    """Whether CUDA kernels go to the CPU emulator, which is for tests."""
    try:
        return emulation.emulated()
    except Refusal as refusal:
        raise InputError(str(refusal)) from None


@cache
def installed_gpus() -> tuple[str, ...]:
    """The name, memory and driver of each GPU in this machine."""
    if not (program := shutil.which("nvidia-smi")):
        return ()
    query = [program, "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ()
    return tuple(filter(None, map(str.strip, listing.stdout.splitlines())))


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    numbers = [str(number) for number in range(len(installed_gpus()))]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not numbers:
        return numbers
    # CUDA stops at the first name that it does not know.
    names = map(str.strip, chosen.split(","))
    return list(takewhile(lambda name: name in numbers or name[:4] in ("GPU-", "MIG-"), names))


def why_no_gpu() -> str | None:
    """What keeps this process from using a GPU, or None."""
    if not visible_gpus():
        return "no NVIDIA GPU is visible"
    if not find_spec("cupy"):
        return "CuPy is not installed; install graphmill with its `gpu` extra"
    return _why_driver_is_too_old()


@cache
def _why_driver_is_too_old() -> str | None:
    supported = _driver_cuda_version()
    for cuda, driver in _FIRST_DRIVERS.items():
        if 0 < supported < 1000 * cuda and _version(f"cupy-cuda{cuda}x"):
            return (
                f"the NVIDIA driver runs CUDA {supported // 1000}.{supported % 1000 // 10} at "
                f"most, and CuPy is built for CUDA {cuda}; install driver {driver} or later"
            )
    return None


def _driver_cuda_version() -> int:
    """12040 for CUDA 12.4, or 0. Unlike the driver's number, it allows for NVIDIA's cuda-compat."""
    import ctypes

    version = ctypes.c_int(0)
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value


@cache
def versions() -> dict[str, str | None]:
    """Of the packages that decide what a GPU computes. None of them is imported."""
    return {package: _version(package) for package in _PACKAGES.split()}


def _version(package: str) -> str | None:
    found = (each for end in _SUFFIXES for each in metadata.distributions(name=package + end))
    return next((each.version for each in found), None)
