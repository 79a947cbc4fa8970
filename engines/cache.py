"""The cache folder, for generated kernels, emulator builds and the results of GPU checks."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("GRAPHMILL_CACHE"):
        return Path(chosen).absolute()
    # Not platformdirs: a bare GPU box lacks it, and on macOS it would move the documented folder.
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "graphmill"
