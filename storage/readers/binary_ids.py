"""UUIDs and other binary ids as text."""

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.storage.readers.buffers import string_array


def is_binary(kind: pa.DataType) -> bool:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view)
    return kind == pa.uuid() or pa.types.is_fixed_size_binary(kind) or any(t(kind) for t in tests)


def binary_as_text(column: pa.Array) -> pa.Array:
    """Bytes that are text stay text. Sixteen others are a UUID, and the rest are in hexadecimal.

    Each value is judged alone, so it is the same id in every batch and file.
    """
    is_uuid = column.type == pa.uuid()
    coded = pc.dictionary_encode((column.storage if is_uuid else column).cast(pa.binary()))
    written = [_written(value, is_uuid) for value in coded.dictionary.to_pylist()]
    return string_array(written).take(coded.indices)


def _written(value: bytes, is_uuid: bool) -> str:
    if not is_uuid:
        text = value.decode(errors="surrogateescape")
        if text.isprintable():
            return text
    digits = value.hex()
    if len(value) != 16:
        return f"0x{digits}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
