"""Arrow to NumPy and back without a copy.

`pa.array` and `to_numpy` import pandas when it is installed, which takes longer than loading a
small graph.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """A read-only view of numbers without nulls, or a copy of booleans."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    return np.from_dlpack(array)


def to_arrow(values: NDArray[Any], nulls: NDArray[np.bool_] | None = None) -> pa.Array:
    if values.dtype == np.bool_:
        return to_arrow(values.view(np.uint8), nulls).cast(pa.bool_())
    valid = None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, buffer])


def as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """`pa.array`, for anything but Arrow's own arrays and NumPy's plain numbers."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    is_plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf"
    return to_arrow(values) if is_plain and values.dtype.isnative else pa.array(values)


def string_offsets(strings: pa.Array) -> NDArray[np.int32]:
    """Where each string starts in the array's data, and where the last one ends."""
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset)


def string_lengths(strings: pa.Array) -> NDArray[np.int32]:
    return np.diff(string_offsets(strings))


def one_string(data: bytes) -> pa.Array:
    """An array whose only value is this UTF-8 text."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    return pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(data)])


def string_array(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, encoded)], dtype=np.int32))
    buffers = [None, offsets, pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def first_true(mask: NDArray[np.bool_] | np.bool_) -> int | None:
    return int(mask.argmax()) if mask.any() else None
