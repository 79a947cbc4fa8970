"""A name for everything that a kernel's machine code depends on.

Numba compiles in the helpers and constants that a kernel refers to, from any module. So the
fingerprint follows those references, and no edit or upgrade can leave stale code in use.
"""

import hashlib
from collections.abc import Iterator
from enum import EnumType
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from graphmill.engines.jit.declarations import Declaration


def fingerprint(*values: Any) -> str:
    return hashlib.sha256("\0".join(_describe(values, {})).encode()).hexdigest()[:32]


def _describe(value: Any, seen: dict[FunctionType, int]) -> Iterator[str]:
    if isinstance(value, Declaration):
        parts: Any = (value.targetoptions, value.py_func)
    elif isinstance(value, FunctionType):
        if value in seen:
            parts = (seen[value],)
        else:
            seen[value] = len(seen)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = (value.__code__, value.__defaults__, cells, _globals(value))
    elif isinstance(value, CodeType):
        parts = (value.co_argcount, value.co_code, value.co_names, value.co_consts)
    elif isinstance(value, ModuleType):
        parts = (value.__name__,)
    elif isinstance(value, EnumType):
        parts = list(value.__members__.values())
    elif isinstance(value, type):
        parts = (value.__qualname__, getattr(value, "_fields", None))
    elif isinstance(value, np.ndarray):
        parts = (value.dtype, value.shape, value.tobytes())
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    elif isinstance(value, tuple | list):
        parts = value
    else:
        yield repr(value)
        return
    yield f"{type(value).__name__} of {len(parts)}"
    for part in parts:
        yield from _describe(part, seen)


def _globals(function: FunctionType) -> dict[str, Any]:
    """The globals that it names, and what it names within graphmill's own modules."""
    names, space = sorted(_names(function.__code__)), function.__globals__
    found = {name: space[name] for name in names if name in space}
    for alias, module in list(found.items()):
        if isinstance(module, ModuleType) and module.__name__.startswith("graphmill"):
            found |= {f"{alias}.{n}": getattr(module, n) for n in names if hasattr(module, n)}
    return found


def _names(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names, inner))
