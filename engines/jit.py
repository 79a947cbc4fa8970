"""Numba's decorators with the project's options, and the instructions that Numba lacks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.types.misc import CPointer
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache imports the whole compiler, and SciPy's BLAS, before it loads a kernel.

    Machine code needs only Numba's memory allocator. A miss compiles, which imports the rest.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: F, **options: Any) -> F:
    """Compile on first call, keep the result on disk, and release the GIL."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = _KernelCache(function)
    return cast(F, dispatcher)


def inlined(function: F) -> F:
    """A helper that is compiled into the kernels that call it."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation in LLVM, callable from kernels only."""
    return cast(Callable[..., Any], intrinsic(typer))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    start = args[0]
    if not isinstance(array_type, CPointer):
        start = context.make_array(array_type)(context, builder, start).data
    return builder.gep(start, [context.cast(builder, args[1], index_type, types.intp)])


@instruction
def popcount(_: Any, word: Any) -> Any:
    """The number of set bits, in the word's own type."""
    return word(word), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@instruction
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return word(word), emit


@instruction
def fetch_add(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add to `array[index]` atomically, and return its previous value."""
    operation = "fadd" if isinstance(array.dtype, types.Float) else "add"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        amount = context.cast(builder, args[2], value, array.dtype)
        address = _address(context, builder, signature, args)
        return builder.atomic_rmw(operation, address, amount, "monotonic")

    return array.dtype(array, index, value), emit


@instruction
def compare_and_swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set an integer `array[index]` if it still holds `expected`, and return whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old = context.cast(builder, args[2], expected, array.dtype)
        new = context.cast(builder, args[3], value, array.dtype)
        address = _address(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(address, old, new, "monotonic"), 1)

    return types.boolean(array, index, expected, value), emit


@instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`, of an array or a pointer. An index out of range is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int32 = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], shape)
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        builder.call(function, [address, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(array, index), emit
