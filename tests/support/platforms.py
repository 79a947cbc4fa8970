"""What some platforms lack. A test that needs one of these skips with the reason."""

import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pytest


def _has_gcc():
    # A Mac's g++ is Clang, and the race check uses an option that came with GCC 11.
    if sys.platform != "linux" or not shutil.which("g++"):
        return False
    version = subprocess.run(["g++", "-dumpversion"], capture_output=True, text=True).stdout
    return int(version.split(".")[0]) >= 11


HAS_EMULATOR = _has_gcc()
NO_EMULATOR = "the CUDA emulator needs Linux and g++ 11 or later"
needs_emulator = pytest.mark.skipif(not HAS_EMULATOR, reason=NO_EMULATOR)

HAS_NVRTC = all(any(distributions(name=name)) for name in ("cuda-bindings", "nvidia-cuda-nvrtc"))
NO_NVRTC = "NVRTC is not installed; NVIDIA builds it for no Mac"
needs_nvrtc = pytest.mark.skipif(not HAS_NVRTC, reason=NO_NVRTC)
