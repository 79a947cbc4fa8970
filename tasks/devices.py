"""The GPUs of this process, found without a CUDA call: one would pin every worker to GPU 0."""

import os
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec


def emulated() -> bool:
    """Whether CUDA kernels go to the CPU emulator, which is for tests."""
    return os.environ.get("GRAPHMILL_CUDA") == "emulator"


@cache
def _installed_gpus() -> int:
    if not (program := shutil.which("nvidia-smi")):
        return 0
    try:
        listing = subprocess.run([program, "-L"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return sum(line.startswith("GPU ") for line in listing.stdout.splitlines())


def visible_gpus() -> int:
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not _installed_gpus():
        return _installed_gpus()
    return sum(name.strip() not in ("", "-1", "NoDevFiles") for name in chosen.split(","))


def why_no_gpu() -> str | None:
    """What keeps this process from using a GPU, or None."""
    if not visible_gpus():
        return "no NVIDIA GPU is visible"
    if not find_spec("cupy"):
        return "CuPy is not installed; install graphmill with its `gpu` extra"
    return None
