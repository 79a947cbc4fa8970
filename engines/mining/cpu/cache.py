"""Generated kernels. Equal sources give one kernel, whose machine code is kept like any other's."""

import linecache
import threading
from collections.abc import Callable
from types import ModuleType

Kernel = Callable[..., tuple[int, int]]

_LOADING = threading.Lock()
_loaded: dict[str, Kernel] = {}


def load_kernel(source: str) -> Kernel:
    """The `search` of a generated module."""
    with _LOADING:
        if source not in _loaded:
            module, file = ModuleType(__name__), f"<kernel {len(_loaded)}>"
            # Numba's errors quote the line at fault.
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
            exec(compile(source, file, "exec"), vars(module))
            _loaded[source] = module.search
        return _loaded[source]
