"""Where what is built for this machine is kept: kernels, emulator builds and GPU checks."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("GRAPHMILL_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "graphmill"
