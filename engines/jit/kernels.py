"""A kernel as Python calls it: machine code for each combination of its arguments' types."""

import fcntl
import inspect
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from graphmill.engines.cache import cache_folder
from graphmill.engines.jit.declarations import Declaration, F
from graphmill.engines.jit.fingerprint import fingerprint

# NumPy's flags for C order, Fortran order, aligned and writable. Numba compiles for each.
_LAYOUT_FLAGS = 0x1 | 0x2 | 0x100 | 0x400
_LOADING = threading.RLock()
_loading_seconds = 0.0


class Kernel(Declaration):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, options)
        self._arity = function.__code__.co_argcount
        self._entry_points: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self._arity:
            bound = inspect.signature(self.py_func).bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        kinds = tuple(map(_kind, arguments))
        return (self._entry_points.get(kinds) or self._load(kinds, arguments))(*arguments)

    def __reduce__(self) -> str:
        """It reaches a worker by its name, as a function does."""
        return self.py_func.__qualname__

    def _load(self, kinds: Hashable, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        global _loading_seconds
        with _LOADING:
            start = time.perf_counter()
            if kinds not in self._entry_points:
                self._entry_points[kinds] = self._read_or_compile(kinds, arguments)
            _loading_seconds += time.perf_counter() - start
        return self._entry_points[kinds]

    def _read_or_compile(self, kinds: Hashable, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        from graphmill.engines.jit import machine_code

        digest = fingerprint(self, kinds, machine_code.platform())
        try:
            path = cache_folder() / "kernels" / f"{self.py_func.__name__}-{digest}.bin"
        except RuntimeError:  # The user has no home, as in some containers.
            path = None
        if path and (entry_point := machine_code.load(path)):
            return entry_point
        with _compiling_alone(path):
            if path and (entry_point := machine_code.load(path)):
                return entry_point
            dispatcher = self.decorated
            signature = tuple(map(dispatcher.typeof_pyval, arguments))
            entry_point = dispatcher.compile(signature)
            if path:
                machine_code.save(path, dispatcher.overloads[signature])
        return cast(Callable[..., Any], entry_point)


@contextmanager
def _compiling_alone(path: Path | None) -> Iterator[None]:
    """Workers need a kernel at the same moment. One compiles it, and the others wait to load it."""
    with ExitStack() as held:
        # Where nothing can be written or locked, each compiles its own.
        with suppress(OSError):
            if path:
                (locks := path.parent.with_name("locks")).mkdir(parents=True, exist_ok=True)
                fcntl.lockf(held.enter_context((locks / path.stem).open("a")), fcntl.LOCK_EX)
        yield


def _kind(value: Any) -> Hashable:
    """Values of one kind have one type in Numba, so the same machine code serves them."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _LAYOUT_FLAGS
    kind = type(value)
    if kind is int:
        return int if value < 1 << 63 else np.uint64
    if isinstance(value, tuple):
        return kind, *map(_kind, value)
    if value is None or isinstance(value, int | float | np.number | np.bool_):
        return cast(Hashable, kind)
    raise TypeError(f"a kernel takes arrays, numbers, None and tuples of them, not {kind.__name__}")


def kernel(function: F, **options: Any) -> F:
    """Compile on first call, keep the result on disk, and release the GIL."""
    return cast(F, Kernel(function, {"nogil": True, "error_model": "numpy", **options}))


def loading_seconds() -> float:
    """The time that this process has spent in compiling kernels, or in reading them from disk."""
    return _loading_seconds
