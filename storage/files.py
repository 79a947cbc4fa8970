"""Files behind fsspec: the few operations that the store needs from any file system."""

import hashlib
import json
import os
import posixpath
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from graphmill.configs.errors import InputError
from graphmill.storage.faults import writing

_PENDING = re.compile(r"\.(.+)\.[0-9a-f]{8}")


@dataclass(frozen=True)
class Location:
    """A file or folder, as an absolute local path or a URL. Cheap to send to a worker."""

    url: str

    @classmethod
    def of(cls, given: str | os.PathLike[str]) -> "Location":
        text = os.fspath(given).removeprefix("file://")
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(text))

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    def __str__(self) -> str:
        return self.url

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def parent(self) -> "Location":
        return Location(posixpath.dirname(self.url))

    @property
    def filesystem(self) -> Any:
        if self.is_local:
            return LocalFileSystem()
        try:
            # Other processes write here too, so a remembered listing would go stale.
            return fsspec.filesystem(self.url.partition("://")[0], use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"{self.url}: {error}") from None

    @property
    def path(self) -> str:
        """The name under which `filesystem` knows it."""
        return self.url if self.is_local else str(self.filesystem._strip_protocol(self.url))

    def exists(self) -> bool:
        return bool(self.filesystem.exists(self.path))

    def info(self) -> dict[str, Any]:
        return dict(self.filesystem.info(self.path))

    def open(self, mode: str = "rb") -> IO[bytes]:
        if self.is_local:
            if "r" not in mode:
                os.makedirs(self.parent.url, exist_ok=True)
            return open(self.url, mode)
        return cast(IO[bytes], self.filesystem.open(self.path, mode))

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        """The file, or a range of its bytes. Unlike `open`, this does not read ahead."""
        if stop is not None and stop <= start:
            return b""
        return bytes(self.filesystem.cat_file(self.path, start=start or None, end=stop))

    @contextmanager
    def replacing(self) -> Iterator[IO[bytes]]:
        """Write the whole file, so that a reader sees the old content or the new."""
        with self.pending() as pending:
            with pending.open("wb") as file:
                yield file
            pending.move_to(self)

    @contextmanager
    def pending(self) -> Iterator["Location"]:
        """A hidden name beside this one, for its next content. An error removes that file."""
        pending = self.parent / f".{self.name}.{secrets.token_hex(4)}"
        try:
            with writing(self.url):
                yield pending
        except BaseException:
            with suppress(OSError):
                pending.remove()
            raise

    def move_to(self, target: "Location") -> None:
        if self.is_local:
            os.replace(self.url, target.url)
        else:
            self.filesystem.mv(self.path, target.path)

    def remove_pending(self, names: Collection[str]) -> None:
        """Remove what a killed process left in this folder while it wrote any of these names."""
        for hidden in self.children(hidden=True):
            if (match := _PENDING.fullmatch(hidden)) and match[1] in names:
                (self / hidden).remove()

    def replace(self, content: bytes) -> None:
        if not self.is_local:
            # Object stores show a file only once it is whole.
            self.filesystem.pipe_file(self.path, content)
            return
        with self.replacing() as file:
            file.write(content)

    def replace_with(self, source: "Location") -> None:
        with source.open() as reader, self.replacing() as writer:
            shutil.copyfileobj(reader, writer, 8 << 20)

    def read_json(self) -> Any:
        return json.loads(self.read())

    def write_json(self, value: Any) -> None:
        self.replace(json.dumps(value, indent=1, allow_nan=False).encode())

    def children(self, *, hidden: bool = False) -> list[str]:
        """The visible or the hidden names directly inside, sorted; none if the folder is gone."""
        try:
            paths = self.filesystem.ls(self.path, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        names = (posixpath.basename(path.rstrip("/")) for path in paths if path != self.path)
        return sorted(name for name in names if name.startswith(".") == hidden)

    def files(self) -> dict[str, dict[str, Any]]:
        """Every file below, by its relative name, with what the file system says of it."""
        root = self.path
        found = self.filesystem.find(root, detail=True)
        return {path[len(root) + 1 :]: found[path] for path in sorted(found)}

    def remove(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.exists():
                self.filesystem.rm(self.path, recursive=True)

    def checksum(self, block_bytes: int = 4 << 20) -> str:
        digest = hashlib.sha256()
        with self.open() as file:
            while block := file.read(block_bytes):
                digest.update(block)
        return digest.hexdigest()


def stamp(info: dict[str, Any]) -> str | None:
    """What changes whenever a file's content does, if the file system offers such a thing."""
    marks = [
        info.get(name) for name in ("mtime", "created", "ino", "ETag", "etag", "Last-Modified")
    ]
    return json.dumps([info.get("size"), *marks], default=str) if any(marks) else None


def digest(value: Any) -> str:
    """The checksum of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
