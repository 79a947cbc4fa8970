"""The CPU kernels of a training step: what torch does slowly or in several passes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats
from graphmill.engines.jit import cgutils, inlined, instruction, ir, kernel, types


def _tile(lanes: int, masked: bool) -> Callable[..., Any]:
    """`out[at : at+count] (+)= Σ weights[e] · x[columns[e]·width + left :][:count]` over a row.

    The sum stays in vector registers. Numba's own loop would load and store it for every entry,
    and is not vectorised at all for the 2 to 15 columns that a last layer often has.
    """

    def typer(
        _: Any, out: Any, x: Any, columns: Any, weights: Any, row: Any, shape: Any, add: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            out, x, columns, weights = (
                context.make_array(kind)(context, builder, value).data
                for kind, value in zip(signature.args[:4], args[:4], strict=True)
            )
            start, end, at = cgutils.unpack_tuple(builder, args[4])
            width, left, count = cgutils.unpack_tuple(builder, args[5])
            int32, vector = ir.IntType(32), ir.VectorType(ir.FloatType(), lanes)
            zero = ir.Constant(vector, None)

            def splat(value: Any) -> Any:
                empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
                first = builder.insert_element(empty, value, int32(0))
                lane_zero = ir.Constant(ir.VectorType(int32, lanes), None)
                return builder.shuffle_vector(first, empty, lane_zero)

            def address(base: Any, index: Any) -> Any:
                return builder.bitcast(builder.gep(base, [index]), vector.as_pointer())

            def call(name: str, result: Any, *values: Any) -> Any:
                shape = ir.FunctionType(result, [value.type for value in values])
                return builder.call(
                    cgutils.get_or_insert_function(builder.module, shape, name), values
                )

            lane = ir.Constant(ir.VectorType(int32, lanes), list(range(lanes)))
            mask = builder.icmp_signed("<", lane, splat(builder.trunc(count, int32)))

            def load(pointer: Any) -> Any:
                if not masked:
                    return builder.load(pointer, align=4)
                return call(
                    f"llvm.masked.load.v{lanes}f32.p0", vector, pointer, int32(4), mask, zero
                )

            total = cgutils.alloca_once_value(builder, zero)
            target = address(out, builder.add(at, left))
            with builder.if_then(args[6]):
                builder.store(load(target), total)
            with cgutils.for_range(builder, end, start) as loop:
                column = builder.zext(builder.load(builder.gep(columns, [loop.index])), width.type)
                weight = splat(builder.load(builder.gep(weights, [loop.index])))
                values = load(address(x, builder.add(builder.mul(column, width), left)))
                name = f"llvm.fmuladd.v{lanes}f32"
                builder.store(call(name, vector, weight, values, builder.load(total)), total)
            if masked:
                name = f"llvm.masked.store.v{lanes}f32.p0"
                call(name, ir.VoidType(), builder.load(total), target, int32(4), mask)
            else:
                builder.store(builder.load(total), target, align=4)
            return context.get_dummy_value()

        triple = types.UniTuple(types.int64, 3)
        return types.void(out, x, columns, weights, triple, triple, types.boolean), emit

    return instruction(typer)


_tile_of_64, _tile_of_16 = _tile(64, masked=False), _tile(16, masked=False)
_tile_up_to_16, _tile_up_to_8 = _tile(16, masked=True), _tile(8, masked=True)


@kernel
def sparse_product(
    offsets: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: Floats,
    x: Floats,
    out: Floats,
    first: int,
    last: int,
    add: bool,
) -> None:
    """Rows first … last-1 of a CSR matrix times `x`, stored in `out` or added to it."""
    width = x.shape[1]
    for i in range(first, last):
        row = offsets[i], offsets[i + 1], i * width
        left = 0
        while width - left >= 64:
            _tile_of_64(out, x, columns, weights, row, (width, left, 64), add)
            left += 64
        while width - left >= 16:
            _tile_of_16(out, x, columns, weights, row, (width, left, 16), add)
            left += 16
        if width - left > 8:
            _tile_up_to_16(out, x, columns, weights, row, (width, left, width - left), add)
        elif width > left:
            _tile_up_to_8(out, x, columns, weights, row, (width, left, width - left), add)


@kernel
def transposed_product(
    offsets: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: Floats,
    x: Floats,
    out: Floats,
    first: int,
    last: int,
) -> None:
    """Add rows first … last-1 of a CSR matrix's transpose times `x` to those of `out`."""
    width = np.uint64(x.shape[1])
    sources, targets = x.reshape(-1), out.reshape(-1)
    for i in range(len(offsets) - 1):
        source = np.uint64(i) * width
        for entry in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            if first <= columns[entry] < last:
                target, weight = np.uint64(columns[entry]) * width, weights[entry]
                for j in range(width):
                    targets[target + j] += weight * sources[source + j]


@kernel
def split_columns(
    offsets: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: Floats,
    panel_width: int,
    new_offsets: NDArray[np.int64],
    new_columns: NDArray[np.int32],
    new_weights: Floats,
) -> None:
    """Stack a CSR matrix's panels of columns on top of each other, by a counting sort.

    `new_offsets` must be zeros, with two more items than the result has rows.
    """
    rows, width = len(offsets) - 1, np.uint32(panel_width)
    for i in range(rows):
        for entry in range(offsets[i], offsets[i + 1]):
            new_offsets[np.int64(np.uint32(columns[entry]) // width) * rows + i + 2] += 1
    for i in range(1, len(new_offsets)):
        new_offsets[i] += new_offsets[i - 1]
    for i in range(rows):
        for entry in range(offsets[i], offsets[i + 1]):
            panel = np.int64(np.uint32(columns[entry]) // width)
            place = new_offsets[panel * rows + i + 1]
            new_offsets[panel * rows + i + 1] += 1
            new_columns[place] = columns[entry] - panel * panel_width
            new_weights[place] = weights[entry]


@inlined
def _hash(counter: Any, low: np.uint32, high: np.uint32) -> np.uint32:
    """A counter-based generator: 32 random bits under a 64-bit key. It vectorises."""
    bits = np.uint32(np.uint32(np.uint32(counter) + low) * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16)) ^ high) * np.uint32(0x85EBCA6B))
    return np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))


@kernel
def dropout(values: Floats, first: int, p: float, low: np.uint32, high: np.uint32) -> None:
    """Dropout in place on a flat array, which starts at counter `first`."""
    threshold, scale = np.uint32(p * 2**32), np.float32(1 / (1 - p))
    for i in range(len(values)):
        values[i] *= scale if _hash(first + i, low, high) >= threshold else np.float32(0)


@kernel
def dropout_rows(
    values: Floats, positions: NDArray[np.int32], p: float, low: np.uint32, high: np.uint32
) -> None:
    """`dropout` on rows that stand at these positions of a larger matrix."""
    threshold, scale, width = np.uint32(p * 2**32), np.float32(1 / (1 - p)), values.shape[1]
    for i in range(len(values)):
        row, first = values[i], positions[i] * width
        for j in range(width):
            row[j] *= scale if _hash(first + j, low, high) >= threshold else np.float32(0)


@kernel
def relu_dropout_backward(grad: Floats, values: Floats, scale: np.float32) -> None:
    """In place. An output is positive only if it passed both the ReLU and the dropout."""
    for i in range(len(grad)):
        grad[i] *= scale if values[i] > 0 else np.float32(0)


@kernel
def fill_rows(out: Floats, vertices: NDArray[np.int64], low: np.uint32, high: np.uint32) -> None:
    """Uniform values in [-1, 1) that depend on the vertex, not on its rank or slot."""
    for i, vertex in enumerate(vertices):
        start = _hash(vertex, high, low)
        for j in range(out.shape[1]):
            out[i, j] = _hash(j, start, np.uint32(high + vertex)) / 2**31 - 1
