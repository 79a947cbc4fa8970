"""Arrays in one local file, which processes map instead of reading, and so share.

The file is a line of JSON with each array's type, length and checksum, and then the arrays.
"""

import json
import mmap
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 64
_BLOCK_BYTES = 4096


def save_arrays(path: Path, arrays: Sequence[NDArray[Any]]) -> None:
    """Write the file whole, or not at all. It only saves time, so a failure is not an error."""
    header = json.dumps([[array.dtype.str, len(array), _checksum(array)] for array in arrays])
    draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}")
    try:
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            with draft.open("wb") as file:
                file.write(header.encode() + b"\n")
                for array in arrays:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    file.write(array.data)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def map_arrays(path: Path) -> list[NDArray[Any]] | None:
    """The arrays, or None if the file is missing or damaged. A write to one stays private."""
    arrays = []
    try:
        with path.open("rb") as file:
            header, place = json.loads(file.readline(1 << 16)), file.tell()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        for dtype, length, checksum in header:
            place += -place % _ALIGNMENT
            arrays.append(np.frombuffer(mapped, dtype, length, place))
            place += arrays[-1].nbytes
            # Kernels check no bounds, and a crash of the machine can leave pages unwritten.
            if _checksum(arrays[-1]) != checksum:
                return None
    # NumPy raises SyntaxError for some garbled types.
    except (OSError, ValueError, TypeError, OverflowError, SyntaxError):
        return None
    return arrays


def _checksum(array: NDArray[Any]) -> int:
    """A CRC of every byte would be too slow, so each whole block is summed first."""
    data = array.view(np.uint8)
    whole = len(data) // _BLOCK_BYTES * _BLOCK_BYTES
    sums = data[:whole].view(np.uint64).reshape(-1, _BLOCK_BYTES // 8).sum(axis=1)
    return zlib.crc32(array.dtype.str.encode() + sums.tobytes() + data[whole:].tobytes())
