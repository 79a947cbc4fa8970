"""Telling a Delta, Iceberg or Hudi table from a plain folder, without their libraries.

A table is listed as the one file that defines its current version: Delta's last commit, or
Iceberg's metadata file. That file never changes. So its checksum decides load's key, and a run that
has recorded it reads the same version again.
"""

import gzip
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Literal

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location

_COMMIT = re.compile(r"[0-9]{20}\.json")
_METADATA = re.compile(r"v?([0-9]+)(-[^.]*)?(\.gz)?\.metadata\.json(\.gz)?")
_MARKS = ("_delta_log", ".hoodie", "metadata")


def table_format(url: str) -> Literal["delta", "iceberg"] | None:
    """The format of the table whose version this file defines."""
    folder, name = posixpath.split(url)
    if _COMMIT.fullmatch(name) and posixpath.basename(folder) == "_delta_log":
        return "delta"
    return "iceberg" if _METADATA.fullmatch(name) else None


def current_version(folder: Location, inner: Collection[str]) -> str | None:
    """The file that defines the table in this folder, if it is one. `inner` are its folders."""
    if ".hoodie" in inner:
        raise InputError(
            f"{folder}: is a Hudi table, which graphmill cannot read, and whose files also hold "
            "dead rows; export it as Parquet, Delta or Iceberg"
        )
    if "_delta_log" in inner:
        log = folder / "_delta_log"
        if not (commits := list(filter(_COMMIT.fullmatch, log.children()))):
            raise InputError(f"{folder}: is a damaged Delta table: its _delta_log holds no commit")
        return (log / commits[-1]).url
    return _current_metadata(folder / "metadata") if "metadata" in inner else None


def refuse_table_parts(given: str, files: Iterable[str]) -> None:
    """A folder or a glob inside a table would also take the files that the table has dropped."""
    parents = {
        posixpath.dirname(file) for file in files if file.endswith((".parquet", ".orc", ".avro"))
    }
    folders = {above for parent in parents for above in _ancestors(parent)}
    for folder in map(Location, sorted(folders)):
        # Partition folders are many, and credentials may not reach the folders above the data.
        with suppress(PermissionError):
            if "=" not in folder.name and current_version(folder, _marks_in(folder)):
                kind = "a Delta" if (folder / "_delta_log").exists() else "an Iceberg"
                raise InputError(
                    f"{given}: lies inside {kind} table, whose files also hold dead rows; "
                    f"name the table, {folder}"
                )


def _ancestors(folder: str) -> Iterable[str]:
    while folder.strip("/") and not folder.endswith(":"):
        yield folder
        folder = posixpath.dirname(folder)


def _marks_in(folder: Location) -> list[str]:
    return [mark for mark in _MARKS if folder.filesystem.isdir((folder / mark).path)]


def _current_metadata(folder: Location) -> str | None:
    """The highest number is current. Only a catalog or a hint can choose between equals."""
    names, table = folder.children(), folder.parent
    numbers = {name: int(match[1]) for name in names if (match := _METADATA.fullmatch(name))}
    if not numbers:
        if any(
            re.fullmatch(r"snap-.*\.avro|.*-m[0-9]+\.avro|version-hint\.text", n) for n in names
        ):
            raise InputError(f"{table}: is a damaged Iceberg table: it has no metadata.json file")
        return None
    newest, counts = max(numbers.values()), Counter(numbers.values())
    if "version-hint.text" in names:
        hint = (folder / "version-hint.text").read().decode("latin1").strip()
        for name, number in numbers.items():
            if number == newest and name in (hint, f"{hint}.metadata.json"):
                return (folder / name).url
        if (hinted := re.match("v?([0-9]+)", hint)) and int(hinted[1]) > newest:
            raise InputError(f"{table}: is a damaged Iceberg table: its version {hint} is missing")
    # A table that was dropped and created again starts a second series in the same folder.
    rivals = [name for name, number in numbers.items() if number == newest or counts[number] > 1]
    if counts[newest] > 1 or (rivals[1:] and len({_uuid(folder / name) for name in rivals}) > 1):
        raise InputError(
            f"{table}: only its catalog knows which of this Iceberg table's metadata files is "
            f"current; name that file, such as {folder / rivals[-1]}"
        )
    return (folder / max(numbers, key=numbers.__getitem__)).url


def _uuid(file: Location) -> bytes | None:
    content = gzip.decompress(file.read()) if ".gz" in file.name else file.read()
    found = re.search(rb'"table-uuid"\s*:\s*"([^"]*)"', content)
    return found[1] if found else None
