"""Kernels' signatures, read from their source, and launches checked against them.

CUDA copies arguments as raw bytes, so a Python float given for a `float`, or an int64 array for an
`int*`, silently corrupts a launch. The GPU and the emulator share this check.
"""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from graphmill.engines.cuda.device import Argument, CompileError

MAX_BLOCK = 1024
MAX_GRID = 2**31 - 1
MAX_SHARED_BYTES = 48 * 1024

# Plain `long` and `char` are left out: their width and sign depend on the platform.
_TYPES = {
    "bool": np.bool_,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "unsigned int": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
}
_QUALIFIERS = {"const", "volatile", "__restrict__"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(
    r'extern\s+"C"\s+__global__\s+(?:void\s+)?'
    r"(?:__launch_bounds__\(\s*(?P<bound>[^,()]+)[^()]*\)\s*)?"
    r"(?:void\s+)?(?P<name>\w+)\s*\((?P<parameters>[^()]*)\)"
)


@dataclass(frozen=True)
class Parameter:
    name: str
    ctype: str
    pointer: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_TYPES[self.ctype])


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    bound: str | None
    """The expression in `__launch_bounds__` that limits a block's threads."""


def without_comments(source: str) -> str:
    """The source with its comments removed and its line numbers unchanged."""
    return _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), source)


class Signatures(dict[str, Signature]):
    """The kernels of one source, by name."""

    def __init__(self, source: str) -> None:
        code = without_comments(source)
        aliases = dict(re.findall(r"\busing\s+(\w+)\s*=\s*([\w\s]+);", code))
        aliases |= {new: old for old, new in re.findall(r"\btypedef\s+([\w\s]+?)\s+(\w+);", code)}
        kernels = list(_KERNEL.finditer(code))
        if len(kernels) != len(re.findall(r"\b__global__\b", code)):
            raise CompileError('write every kernel as `extern "C" __global__ void name(…)`')
        for found in kernels:
            declared = [text for text in found["parameters"].split(",") if text.strip()]
            parameters = tuple(_parameter(found["name"], text, aliases) for text in declared)
            self[found["name"]] = Signature(found["name"], parameters, found["bound"])

    def bind(
        self,
        name: str,
        grid: int,
        block: int,
        args: Sequence[Argument],
        shared_bytes: int,
        array_type: type,
    ) -> tuple[Any, ...]:
        """The arguments as device arrays, None, and NumPy scalars of the declared types."""
        if name not in self:
            raise ValueError(f"there is no kernel {name!r}, only {', '.join(self)}")
        for what, value, minimum, maximum in (
            ("blocks", grid, 0, MAX_GRID),
            ("threads a block", block, 1, MAX_BLOCK),
            ("bytes of dynamic shared memory", shared_bytes, 0, MAX_SHARED_BYTES),
        ):
            if not minimum <= operator.index(value) <= maximum:
                raise ValueError(f"{name}: {value} {what} is outside {minimum} … {maximum}")
        parameters = self[name].parameters
        if len(args) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(args)}")
        return tuple(
            _pointer(name, parameter, arg, array_type)
            if parameter.pointer
            else _scalar(name, parameter, arg)
            for parameter, arg in zip(parameters, args, strict=True)
        )


def _parameter(kernel: str, text: str, aliases: dict[str, str]) -> Parameter:
    *words, name = (word for word in re.findall(r"\w+", text) if word not in _QUALIFIERS)
    ctype = " ".join(words)
    for _ in aliases:
        ctype = " ".join(aliases.get(ctype, ctype).split())
    if ctype not in _TYPES or text.count("*") > 1 or re.search(r"[&\[]", text):
        raise CompileError(
            f"{kernel}: `{text.strip()}` is not a number or a pointer to numbers; "
            f"the types are {', '.join(_TYPES)}, and their aliases"
        )
    return Parameter(name, ctype, "*" in text)


def _pointer(kernel: str, parameter: Parameter, arg: Any, array_type: type) -> Any:
    if arg is None:
        return None
    prefix = f"{kernel}: `{parameter.name}` takes"
    if not issubclass(type(arg), array_type):
        raise TypeError(f"{prefix} an array on this device, not {type(arg).__name__}")
    if arg.dtype != parameter.dtype:
        raise TypeError(f"{prefix} an array of {parameter.dtype}, not of {arg.dtype}")
    return arg


def _scalar(kernel: str, parameter: Parameter, arg: Any) -> Any:
    dtype = parameter.dtype
    prefix = f"{kernel}: `{parameter.name}` takes {dtype}"
    if dtype.kind == "f" and isinstance(arg, Real):
        return dtype.type(arg)
    if dtype.kind == "f" or not isinstance(arg, int | np.integer | np.bool_):
        raise TypeError(f"{prefix}, not {type(arg).__name__}")
    minimum, maximum = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not minimum <= int(arg) <= maximum:
        raise OverflowError(f"{prefix}, which cannot hold {arg}")
    return dtype.type(int(arg))
