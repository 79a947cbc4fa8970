"""Generated kernels on disk. Each is a module named for its content, which Numba then caches."""

import hashlib
import importlib.util
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

from graphmill.engines import jit
from graphmill.engines.cache import cache_folder
from graphmill.engines.mining import ranked
from graphmill.engines.mining.cpu import intrinsics, sets

Kernel = Callable[..., tuple[int, int]]

_LOADING = threading.Lock()


def load_kernel(source: str) -> Kernel:
    """The `search` of a generated module."""
    digest = hashlib.sha256(_building_blocks() + source.encode()).hexdigest()
    name = f"graphmill_kernel_{digest[:24]}"
    with _LOADING:
        if name not in sys.modules:
            try:
                path = _publish(cache_folder() / "kernels" / f"{name}.py", source)
            except (OSError, RuntimeError):  # a read-only home, or none
                path = _publish(Path(_fallback().name) / f"{name}.py", source)
            spec = importlib.util.spec_from_file_location(name, path)
            assert spec is not None
            module = importlib.util.module_from_spec(spec)
            exec(compile(source, path, "exec"), module.__dict__)
            # Numba finds a cached function's globals through its module's name.
            sys.modules[name] = module
        return cast(Kernel, sys.modules[name].search)


@cache
def _building_blocks() -> bytes:
    """Numba does not notice a change in what a cached function inlines, so the name must."""
    return b"".join(Path(str(m.__file__)).read_bytes() for m in (jit, ranked, intrinsics, sets))


@cache
def _fallback() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="graphmill-")


def _publish(path: Path, source: str) -> Path:
    """Write the file once: rewriting it would invalidate what another process has compiled."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("x") as file:
        file.write(source)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(path.parent)
    return path
