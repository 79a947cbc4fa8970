"""Instructions that Numba lacks, and that several engines use."""

from typing import Any

from graphmill.engines.jit.declarations import cgutils, instruction, ir, types


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    start = args[0]
    if not isinstance(array_type, types.CPointer):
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
