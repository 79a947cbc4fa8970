"""Zip archives: of one file, or as the container of an Excel workbook or a NumPy archive."""

import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import pyarrow as pa

from graphmill.configs.errors import InputError

Container = Literal["xlsx", "npz"]

MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
# A short file makes zipfile seek before its start, which Arrow calls invalid.
_DAMAGE = (
    pa.ArrowInvalid,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
)


def container(file: Any, name: str) -> Container | None:
    """The format that this zip is. None if it only wraps a file."""
    with _opened(file, name) as archive:
        members = archive.namelist()
    if "xl/workbook.xml" in members:
        return "xlsx"
    return "npz" if members and all(member.endswith(".npy") for member in members) else None


@contextmanager
def only_member(file: Any, name: str) -> Iterator[pa.NativeFile]:
    with _opened(file, name) as archive:
        members = [member for member in archive.infolist() if _is_data(member)]
        if len(members) != 1:
            raise InputError(
                f"{name}: is a zip of {len(members):,} files, not of one: unpack it, and name the "
                "file or the folder"
            )
        if members[0].flag_bits & 1:
            raise InputError(f"{name}: is an encrypted zip: unpack it")
        with archive.open(members[0]) as member:
            yield pa.PythonFile(member, mode="r")


def _is_data(member: zipfile.ZipInfo) -> bool:
    """macOS adds hidden files to every zip that it makes."""
    hidden = posixpath.basename(member.filename).startswith(".")
    return not (member.is_dir() or hidden or member.filename.startswith("__MACOSX/"))


@contextmanager
def _opened(file: Any, name: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except _DAMAGE as error:
        raise InputError(f"{name}: the zip archive is truncated or damaged ({error})") from None
