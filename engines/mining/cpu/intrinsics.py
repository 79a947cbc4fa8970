"""Pointers and 128-bit sums for kernels.

Indexing a pointer costs no sign check and passing one no reference count, so kernels can keep
every integer signed.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from graphmill.engines.jit import instruction, ir, jitted, kernel, types

F = TypeVar("F", bound=Callable[..., Any])
Pointer: TypeAlias = Any

_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}


def bare_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so counts no references."""
    return kernel(function, **_OPTIONS)


def step(function: F) -> F:
    """Part of a kernel. LLVM inlines it, so constant arguments specialise it for free."""
    return jitted(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def join_words(low: int, high: int, *, signed: bool = False) -> int:
    """The 128-bit number that a kernel returned as two words."""
    return (high if signed else high % 2**64) << 64 | low % 2**64


@instruction
def pointer(_: Any, array: Any) -> Any:
    """The address of an array's first item."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@instruction
def advance(_: Any, start: Any, _items: Any) -> Any:
    """The address so many items further on."""
    return start(start, types.int64), lambda _c, builder, _s, args: builder.gep(args[0], [args[1]])


@instruction
def without_lowest(_: Any, word: Any) -> Any:
    """The word less its lowest set bit. Numba's own subtraction may not overflow."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.and_(args[0], builder.sub(args[0], args[0].type(1)))

    return word(word), emit


def _join(builder: Any, low: Any, high: Any) -> Any:
    wide = ir.IntType(128)
    return builder.or_(builder.zext(low, wide), builder.shl(builder.zext(high, wide), wide(64)))


def _halves(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    halves = value, builder.lshr(value, value.type(64))
    words = [builder.trunc(half, ir.IntType(64)) for half in halves]
    return context.make_tuple(builder, signature.return_type, words)


@instruction
def add_wide(_: Any, _low: Any, _high: Any, _other_low: Any, _other_high: Any) -> Any:
    """The sum of two 128-bit numbers, as (low, high)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.add(_join(builder, *args[:2]), _join(builder, *args[2:]))
        return _halves(context, builder, signature, total)

    return types.UniTuple(types.int64, 2)(*[types.int64] * 4), emit


@instruction
def add_product(_: Any, _low: Any, _high: Any, factors: Any) -> Any:
    """A 128-bit number plus the product of a tuple of signed words, as (low, high)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = wide(1)
        for i in range(len(factors)):
            product = builder.mul(product, builder.sext(builder.extract_value(args[2], i), wide))
        total = builder.add(_join(builder, *args[:2]), product)
        return _halves(context, builder, signature, total)

    words = types.UniTuple(types.int64, len(factors))
    return types.UniTuple(types.int64, 2)(types.int64, types.int64, words), emit


@instruction
def is_set(_: Any, flag: Any) -> Any:
    """Whether another thread has set a flag. An ordinary load would be hoisted out of the loop."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = context.make_array(flag)(context, builder, args[0]).data
        word = builder.load_atomic(address, "monotonic", 8)
        return builder.icmp_signed("!=", word, word.type(0))

    return types.boolean(flag), emit


@instruction
def call_back(_: Any, _address: Any, _value: Any) -> Any:
    """Call the C function `int64 (int64)` at an address."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(args[0], ir.FunctionType(word, [word]).as_pointer())
        return builder.call(function, [args[1]])

    return types.int64(types.int64, types.int64), emit
