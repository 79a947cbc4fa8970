"""One input file: its bytes, unpacked, and what to say when they cannot be had."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.storage.faults import is_decoding_error, reading
from graphmill.storage.files import Location
from graphmill.storage.readers import zips

if TYPE_CHECKING:
    from graphmill.storage.readers.tables.source import TableSource

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"} | {
    b"BZh%d%s" % (level, block): "bz2" for level in range(1, 10) for block in (b"1AY", b"\x17rE")
}


@dataclass(frozen=True)
class InputFile:
    """`name` is what the user calls the file, and `location` is where it is read.

    `container` is the format of a zip that is a format of its own. `content` stands in for the
    file's bytes, and `table` for its rows where only a Delta or Iceberg table knows the live ones.
    """

    name: str
    location: Location
    size: int
    codec: str | None
    container: zips.Container | None = None
    content: bytes | None = field(default=None, repr=False)
    table: "TableSource | None" = field(default=None, repr=False)

    @classmethod
    def at(cls, name: str, location: Location) -> "InputFile":
        with cls(name, location, 0, None).open() as file:
            magic, size = file.read(8), file.size()
            if magic.startswith(zips.MAGIC):
                container = zips.container(file, name)
                return cls(name, location, size, None if container else "zip", container)
        codec = next((codec for mark, codec in _CODECS.items() if magic.startswith(mark)), None)
        return cls(name, location, size, codec)

    @classmethod
    def holding(cls, name: str, content: bytes) -> "InputFile":
        return cls(name, Location(name), len(content), None, content=content)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """The unpacked bytes. They can be sought unless there is a codec."""
        with reading(self.name), self._raw() as file:
            if self.codec == "zip":
                with zips.only_member(file, self.name) as member:
                    yield member
                return
            try:
                yield pa.CompressedInputStream(file, self.codec) if self.codec else file
            except OSError as error:
                if not (self.codec and is_decoding_error(error)):
                    raise
                raise InputError(
                    f"{self.name}: the {self.codec} archive is truncated or damaged ({error})"
                ) from error

    def prefix(self, size: int) -> bytes:
        with self.open() as file:
            return bytes(file.read(size))

    def _raw(self) -> Any:
        if self.content is not None:
            return pa.BufferReader(self.content)
        if self.location.is_local:
            return pa.OSFile(os.fsencode(self.location.url))
        return pa.PythonFile(self.location.open(), mode="r")
