"""The manifests that Redshift, Athena, Hive and Databricks leave beside an export's parts."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location

# Databricks marks each write with these. Its parts carry the same number after `-tid-`.
WRITE_MARKER = re.compile(r"_(started|committed)_(vacuum)?[0-9]+")
_MANIFEST = re.compile(r"(.*?)[-_.]?(manifest(\.json|\.csv|\.txt)?|symlink\.txt)", re.IGNORECASE)
_SIDECAR = re.compile(r"manifest\.checksum|.*\.metadata")
_ADDRESSES = re.compile(rb"(\w++:/[^\s,;|]++\s*+)++")


def is_manifest_name(file: str) -> bool:
    return bool(_MANIFEST.fullmatch(posixpath.basename(file)))


def named_parts(manifest: str) -> list[str] | None:
    """The parts that a manifest names, each whole and beside it. None if it is no manifest."""
    if (entries := _entries(manifest)) is None:
        return None
    parts = []
    for address, size in entries:
        part = _beside(Location(manifest).parent, address)
        if part is None:
            raise InputError(
                f"{manifest}: names {address}, which is not beside it, so the export is incomplete"
            )
        if size is not None and (found := part.info()["size"]) != size:
            raise InputError(
                f"{part}: has {found:,} bytes, but its manifest promises {size}, so it is "
                "truncated or from another export"
            )
        parts.append(part.url)
    return parts


def sort_out(files: Sequence[str]) -> tuple[list[str], list[str]]:
    """A folder's data files, and the parts that earlier or failed exports left among them."""
    named: set[str] = set()
    not_data = {file for file in files if _SIDECAR.fullmatch(posixpath.basename(file))}
    prefixes = []
    for file in filter(is_manifest_name, files):
        if (parts := named_parts(file)) is not None:
            named.update(parts)
            not_data.add(file)
            folder, name = posixpath.split(file)
            prefixes.append(f"{folder}/{name.lower().rpartition('manifest')[0]}".lower())
    shapes = set(map(_shape, named))
    stale = {
        file
        for file in files
        if file not in named and file.lower().startswith(tuple(prefixes)) and _shape(file) in shapes
    }
    markers = {file for file in files if WRITE_MARKER.fullmatch(posixpath.basename(file))}
    stale |= _uncommitted(files, markers)
    data = [file for file in files if file not in not_data and file not in markers]
    left_out = [file for file in data if file in stale and Location(file).info()["size"]]
    return [file for file in data if file not in stale], left_out


def _entries(manifest: str) -> list[tuple[str, Any]] | None:
    """Each part's address, and its size if stated. A shipping manifest may well be an edge list."""
    with Location(manifest).open() as file:
        start = file.read(4096)
        if not (
            re.match(rb'\s*\{\s*("(entries|files|source\w+)"|"?\w*$)', start) or b":/" in start
        ):
            return None
        content = start + file.read()
    if _ADDRESSES.fullmatch(content):
        return [(address, None) for address in content.decode().split()]
    if not content.lstrip().startswith(b"{"):
        return None
    try:
        listed = json.loads(content)
        entries = listed.get("entries", listed.get("files"))
        if not isinstance(entries, list):
            return None
        return [
            (e.get("url") or e["key"], e.get("meta", {}).get("content_length", e.get("size")))
            for e in entries
        ]
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{manifest}: the manifest is truncated or damaged ({error})") from None


def _beside(folder: Location, address: str) -> Location | None:
    """An export may have been copied, so only the end of an address counts."""
    if address.startswith(f"{folder}/"):
        endings = [address.removeprefix(f"{folder}/")]
    else:
        steps = [step for step in address.split("/") if step not in ("", "..")]
        endings = ["/".join(steps[at:]) for at in range(len(steps))]
    places = (folder / spelt for end in endings for spelt in dict.fromkeys([end, unquote(end)]))
    return next((place for place in places if place.exists()), None)


def _shape(file: str) -> str:
    """The file's name with its numbers masked, which the parts of one export share."""
    return re.sub("[0-9]+", "0", posixpath.basename(file))


def _uncommitted(files: Sequence[str], markers: set[str]) -> set[str]:
    """The files that a write of Databricks' has replaced, or that a failed one left."""
    dead: set[str] = set()
    by_write: dict[tuple[str, str], set[str]] = defaultdict(set)
    for file in files if markers else ():
        if write := re.search("-tid-([0-9]+)-", posixpath.basename(file)):
            by_write[posixpath.dirname(file), write[1]].add(file)
    for marker in markers:
        folder, name = posixpath.split(marker)
        kind, _, number = name.rpartition("_")
        written = by_write[folder, number]
        if kind == "_started":
            dead |= set() if f"{folder}/_committed_{number}" in markers else written
            continue
        try:
            commit = Location(marker).read_json()
            added, removed = ({f"{folder}/{n}" for n in commit[k]} for k in ("added", "removed"))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{marker}: is truncated or damaged ({error})") from None
        dead |= removed | (written - added)
    return dead
