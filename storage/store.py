"""The store: outputs under content keys, published by writing their manifest last.

docs/store.md describes the format.
"""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location, stamp
from graphmill.storage.outputs import SCRATCH, Checkpoints, Draft, Output

FORMAT = 1
MANIFEST = "manifest.json"
CHECKPOINTS = "checkpoints"

# Files up to this size are hashed on every reuse; larger ones when their size or times changed.
_ALWAYS_HASHED = 16 << 20


class DamagedOutput(Exception):
    """A published file is missing, or is not what its manifest says."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def fresh_name() -> str:
    """A name that sorts by time and that no other process will choose."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def open(cls, where: str | os.PathLike[str], *, create: bool = True) -> "Store":
        root = Location.of(where)
        marker = root / "store.json"
        try:
            if (found := _format_in(marker)) is not None:
                require_readable(root, found)
            elif create:
                marker.write_json({"format": FORMAT})
            elif not marker.exists():
                raise InputError(f"{root}: no store here; name one with --store")
        except (NotADirectoryError, FileExistsError, FileNotFoundError, PermissionError) as error:
            raise InputError(f"{root}: cannot be a store: {error.strerror or error}") from None
        return cls(root)

    def find(self, stage: str, key: str) -> Output | None:
        """The published output, checked against its manifest, or None."""
        output = self.peek(stage, key)
        if output is not None:
            for name, recorded in output.manifest["files"].items():
                _check(output.folder / name, recorded)
        return output

    def peek(self, stage: str, key: str) -> Output | None:
        """As `find`, but trusting the manifest."""
        file = self.root / stage / key / MANIFEST
        try:
            manifest = file.read_json()
            found, folder = int(manifest["format"]), file.parent / manifest["attempt"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            raise DamagedOutput(f"{file} cannot be read") from None
        require_readable(file, found)
        return Output(folder, manifest)

    def draft(self, stage: str, key: str) -> Draft:
        return Draft(self.root / stage / key / fresh_name())

    def checkpoints(self, stage: str, key: str) -> Checkpoints:
        return Checkpoints(self.root / stage / key / CHECKPOINTS)

    def publish(self, draft: Draft, facts: dict[str, Any]) -> Output:
        """Make a draft the output of its key. `facts` go into the manifest as they are."""
        key_folder = draft.folder.parent
        # A cancelled task may still be writing scratch files.
        found = {
            name: info
            for name, info in draft.folder.files().items()
            if not name.startswith(f"{SCRATCH}/")
        }
        with ThreadPoolExecutor(4) as pool:
            checksums = list(pool.map(lambda name: (draft.folder / name).checksum(), found))
        files = {
            name: {"size": info["size"], "sha256": checksum, "stamp": stamp(info)}
            for (name, info), checksum in zip(found.items(), checksums, strict=True)
        }
        manifest = {
            "format": FORMAT,
            "stage": key_folder.parent.name,
            "key": key_folder.name,
            "attempt": draft.folder.name,
            "created": now(),
            "files": files,
            **facts,
        }
        (key_folder / MANIFEST).write_json(manifest)
        # Another run of the same key may be writing there; what it leaves, `gc` takes.
        with suppress(OSError):
            (key_folder / CHECKPOINTS).remove()
        return Output(draft.folder, manifest)


def _format_in(marker: Location) -> int | None:
    try:
        return int(marker.read_json()["format"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def require_readable(place: Location, found: int) -> None:
    if found > FORMAT:
        raise InputError(
            f"{place}: written in store format {found}, and this graphmill reads up to {FORMAT}; "
            "upgrade graphmill"
        )


def _check(file: Location, recorded: dict[str, Any]) -> None:
    try:
        info = file.info()
    except FileNotFoundError:
        raise DamagedOutput(f"{file} is missing") from None
    if info["size"] != recorded["size"]:
        raise DamagedOutput(f"{file} has {info['size']:,} bytes, not {recorded['size']:,}")
    unchanged = recorded["stamp"] is not None and stamp(info) == recorded["stamp"]
    cheap = file.is_local and info["size"] <= _ALWAYS_HASHED
    if (cheap or not unchanged) and file.checksum() != recorded["sha256"]:
        raise DamagedOutput(f"{file} does not match its checksum")
