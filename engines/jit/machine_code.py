"""A compiled kernel on disk, and loading it without importing Numba.

The file holds the object code that Numba made, which includes its wrapper for Python. To run, that
needs only LLVM's linker and three of Numba's C extensions. A file is read only on the `platform()`
that wrote it.
"""

import builtins
import ctypes
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple, cast
from zlib import crc32

import llvmlite
import numpy as np
from llvmlite import binding as llvm

_FORMAT = 1
_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class _Compiled(NamedTuple):
    name: str
    object_code: bytes
    wrapper: str
    # The symbols that the code takes from the process.
    imports: list[str]
    # Python objects that the code uses, by the name of the global variable that leads to them.
    constants: dict[str, list[Any]]


@cache
def platform() -> tuple[Any, ...]:
    """This CPU, these builds of Python and the libraries, and Numba's own settings."""
    version = (_numba_folder() / "_version.py").read_bytes()
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    cpu = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    return _FORMAT, sys.version, np.__version__, llvmlite.__version__, version, settings, cpu


def save(path: Path, result: Any) -> None:
    """Keep Numba's `CompileResult`. Without a folder that can be written, nothing is kept."""
    from numba.core.environment import lookup_environment

    library = result.library
    # Such code holds addresses in this process.
    if library.has_dynamic_globals:
        return
    symbols = [*library._final_module.functions, *library._final_module.global_variables]
    environments = {
        symbol.name: lookup_environment(symbol.name)
        for symbol in symbols
        if symbol.name.startswith(_ENVIRONMENT_PREFIX)
    }
    compiled = _Compiled(
        result.fndesc.qualname,
        library._get_compiled_object(),
        result.fndesc.llvm_cpython_wrapper_name,
        [s.name for s in symbols if s.is_declaration and not s.name.startswith("llvm.")],
        {name: list(found.consts) for name, found in environments.items() if found and found.consts}
        | {result.fndesc.env_name: list(result.environment.consts)},
    )
    content = pickle.dumps(tuple(compiled))
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(content) + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def load(path: Path) -> Callable[..., Any] | None:
    """The kernel as a function, or None if it has to be compiled."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    # A crash of the machine can leave a damaged file, and LLVM would end the process over it.
    if not stored[4:] or stored[:4] != _checksum(stored[4:]):
        return None
    compiled, dynfunc = _Compiled(*pickle.loads(stored[4:])), _runtime()
    # Each kernel has a linker of its own, so no two kernels' symbols can collide.
    target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target)
    if not all(map(llvm.address_of_symbol, compiled.imports)):
        return None
    linker.add_object_file(llvm.ObjectFileRef.from_data(compiled.object_code))
    linker.finalize_object()
    environments = []
    for name, constants in compiled.constants.items():
        environment = dynfunc.Environment({})
        environment.consts[:] = constants
        ctypes.c_void_p.from_address(linker.get_global_value_address(name)).value = id(environment)
        environments.append(environment)
    address, kept = linker.get_function_address(compiled.wrapper), (linker, environments)
    function = dynfunc.make_function(
        sys.modules[__name__], compiled.name, "", address, environments[-1], kept
    )
    return cast(Callable[..., Any], function)


def _checksum(content: bytes) -> bytes:
    return crc32(content).to_bytes(4)


@cache
def _runtime() -> Any:
    """Give LLVM the symbols that compiled code calls, as Numba does. Returns its `_dynfunc`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    dynfunc, helpers = _extension("_dynfunc"), _extension("_helperlib")
    allocator = _extension("core.runtime._nrt_python")
    allocator.memsys_use_cpython_allocator()
    symbols = {"_Py_NoneStruct": id(None)}
    for name, address in (helpers.c_helpers | dynfunc.c_helpers).items():
        symbols[f"numba_{name}"] = address
    for name, address in allocator.c_helpers.items():
        symbols[name if name.startswith("_") else f"NRT_{name}"] = address
    for name, value in vars(builtins).items():
        if isinstance(value, type) and issubclass(value, BaseException):
            symbols[f"PyExc_{name}"] = id(value)
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
    return dynfunc


def _extension(name: str) -> Any:
    """One of Numba's C modules, without the packages above it."""
    if imported := sys.modules.get(full_name := f"numba.{name}"):
        return imported
    stem = _numba_folder().joinpath(*name.split("."))
    file = next(file for s in EXTENSION_SUFFIXES if (file := stem.with_suffix(s)).exists())
    spec = spec_from_file_location(full_name, file)
    assert spec is not None
    module = module_from_spec(spec)
    # Left there, it would keep a later `import numba` from binding it in its package.
    sys.modules.pop(full_name, None)
    return module


@cache
def _numba_folder() -> Path:
    spec = find_spec("numba")
    assert spec is not None
    return Path(str(spec.origin)).parent
