"""LLVM intrinsics that the traversal kernels need and Numba lacks."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from graphmill.engines.jit import instruction, ir, kernel, types

F = TypeVar("F", bound=Callable[..., Any])

# Numba tests every signed index for a negative value. `array[U(i)]` costs nothing and skips that.
U = np.uint64

# Values that `stream_gather` writes at once: a whole number of cache lines at either precision.
STREAM_VALUES = 16


def reducing_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, which lets its loops use vector instructions."""
    return kernel(function, fastmath={"reassoc", "nsz"})


def _data(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    """The address of `array[index]`, where the two are consecutive arguments."""
    array = context.make_array(signature.args[position])(context, builder, args[position])
    index = context.cast(builder, args[position + 1], signature.args[position + 1], types.intp)
    return builder.gep(array.data, [index])


@instruction
def times_weight(_: Any, value: Any, weights: Any, arc: Any) -> Any:
    """`value * weights[arc]` as a float64. With None for weights, no multiplication is compiled."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = context.cast(builder, args[0], value, types.float64)
        if weights == types.none:
            return wide
        return builder.fmul(wide, builder.load(_data(context, builder, signature, args, 1)))

    return types.float64(value, weights, arc), emit


@instruction
def float_bits(_: Any, value: Any) -> Any:
    """A float64's bits, as an int64."""
    shape = types.int64(types.float64)
    return shape, lambda _context, builder, _shape, args: builder.bitcast(args[0], ir.IntType(64))


@instruction
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the processor has it."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        shape = ir.FunctionType(double, [double] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], shape), args)

    return types.float64(types.float64, types.float64, types.float64), emit


@instruction
def stream_gather(
    _: Any, out: Any, at: Any, values: Any, base: Any, indices: Any, first: Any
) -> Any:
    """Set `out[at + k] = values[base + indices[first + k]]` for k below STREAM_VALUES.

    The store bypasses the cache, so the line is not read first. `out[at]` must start a cache line,
    and other threads see the values after this one's next atomic operation.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, window, ids = (_data(context, builder, signature, args, k) for k in (0, 2, 4))
        int32, int64 = ir.IntType(32), ir.IntType(64)
        shape = ir.VectorType(context.get_value_type(out.dtype), STREAM_VALUES)
        vector = shape(ir.Undefined)
        for k in range(STREAM_VALUES):
            index = builder.zext(builder.load(builder.gep(ids, [int64(k)])), int64)
            value = builder.load(builder.gep(window, [index]))
            vector = builder.insert_element(vector, value, int32(k))
        store = builder.store(vector, builder.bitcast(target, shape.as_pointer()), align=64)
        store.set_metadata("nontemporal", builder.module.add_metadata([int32(1)]))
        return context.get_dummy_value()

    return types.void(out, at, values, base, indices, first), emit
