"""A text file as blocks of whole lines in UTF-8."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import pyarrow as pa
from charset_normalizer import from_bytes

from graphmill.configs.errors import InputError
from graphmill.storage.readers.input_file import InputFile

LINE_LIMIT = 16 << 20
BLOCK_BYTES = 2 << 20
HEAD_BYTES = 256 << 10
PIECE_BYTES = 64 << 20

_ZERO_BYTE = "holds a zero byte: it is damaged, not text, or UTF-16 that needs --encoding utf-16-le"
_BOM = "\ufeff".encode()


@dataclass(frozen=True)
class Block:
    """Whole lines, each ending in a line feed. They start `offset` bytes into the text."""

    file: "TextFile"
    offset: int
    data: bytes

    def place(self, line: int) -> str:
        """Name a line, counted from 0 in this block. Only a refusal pays for the counting."""
        before = sum(block.data.count(b"\n") for block in self.file.blocks(0, self.offset))
        return self.file.place(before + line)


@dataclass(frozen=True)
class Head:
    """The first lines, and the offset at which each starts. `whole` if no more follow."""

    lines: list[str]
    offsets: list[int]
    whole: bool


@dataclass(frozen=True)
class TextFile:
    source: InputFile
    encoding: str
    is_guess: bool = False

    @classmethod
    def of(cls, source: InputFile, encoding: str | None = None) -> "TextFile":
        return cls(source, encoding or _encoding_of(source), is_guess=encoding is None)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def warnings(self) -> list[str]:
        """One stray byte makes a whole file Windows-1252, which changes its other letters too."""
        if not self.is_guess or self.encoding == "utf_8":
            return []
        name = self.encoding.replace("_", "-")
        return [f"{self.name}: is not UTF-8, and was read as {name}; --encoding names its encoding"]

    def without_head(self) -> "TextFile":
        """A copy to keep or send: the cached heads would add up over a folder of files."""
        return replace(self)

    def place(self, line: int) -> str:
        return f"{self.name}, line {line + 1}"

    def opening(self) -> str:
        """The first characters, whatever the length of their line."""
        return self.source.prefix(1 << 16).decode(self.encoding, "replace").lstrip("\ufeff")

    @cached_property
    def head(self) -> Head:
        chunks = self._chunks(0, None, HEAD_BYTES, quoted=False)
        raw = next(chunks, b"")
        if raw.count(b"\n") < 100:
            raw += next(chunks, b"")
        lines = self._block(0, raw).data.decode().split("\n")[:-1] if raw else []
        offsets = list(accumulate(map(len, raw.splitlines(keepends=True)), initial=0))
        return Head(lines, offsets, next(chunks, None) is None)

    def blocks(
        self, start: int = 0, stop: int | None = None, quoted: bool = False
    ) -> Iterator[Block]:
        """The text between two line starts. With `quoted`, no block ends inside quotes."""
        for raw in self._chunks(start, stop, BLOCK_BYTES, quoted):
            yield self._block(start, raw)
            start += len(raw)

    def spans(self, start: int) -> list[tuple[int, int | None]]:
        """Stretches of whole lines that can be read apart from each other."""
        cuts = [start]
        if self._seekable:
            # An even number of equal pieces keeps the threads busy to the end.
            length = self.source.size - start
            step = PIECE_BYTES
            if length > PIECE_BYTES:
                step = -(-length // (2 * -(-length // (2 * PIECE_BYTES))))
            with self.source.open() as file:
                for guess in range(start + step, self.source.size, step):
                    file.seek(guess)
                    if (found := file.read(min(HEAD_BYTES, step)).find(b"\n")) >= 0:
                        cuts.append(guess + found + 1)
        return [*pairwise(cuts), (cuts[-1], None)]

    @property
    def _seekable(self) -> bool:
        return self.source.codec is None and self.encoding == "utf_8"

    def _chunks(self, start: int, stop: int | None, size: int, quoted: bool) -> Iterator[bytes]:
        position, pending = start, b""
        for more in self._read(start, stop, size):
            first_end = min((at for at in map(more.find, b"\n\r") if at >= 0), default=len(more))
            if len(pending) + first_end > LINE_LIMIT:
                place = Block(self, position, b"").place(0)
                raise InputError(f"{place}: the line is longer than the limit of 16 MiB")
            pending += more
            if cut := _cut(pending, quoted):
                yield pending[:cut]
                position, pending = position + cut, pending[cut:]
        if pending:
            yield pending

    def _read(self, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        with self.source.open() as file:
            stream = pa.transcoding_input_stream(file, self.encoding, "utf_8")
            position = stream.seek(start) if self._seekable else 0
            try:
                while position < start and (
                    skipped := len(stream.read(min(size, start - position)))
                ):
                    position += skipped
                while more := stream.read(size if stop is None else min(size, stop - position)):
                    position += len(more)
                    yield more
            except UnicodeError as error:
                raise InputError(f"{self.name}: {_not_text(self.encoding)} ({error})") from None

    def _block(self, offset: int, data: bytes) -> Block:
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data.endswith(b"\n"):
            data = data.removesuffix(b"\x1a") + b"\n"
        fault, cause = data.find(b"\0"), _ZERO_BYTE
        if fault < 0 and not data.isascii():
            data = data.replace(_BOM, b"")
            try:
                data.decode()
            except UnicodeDecodeError as error:
                fault, cause = error.start, _not_text("UTF-8")
        block = Block(self, offset, data)
        if fault >= 0:
            line = data.count(b"\n", 0, fault)
            raise InputError(f"{block.place(line)}: {cause}")
        return block


def _encoding_of(source: InputFile) -> str:
    sample = source.prefix(4 * HEAD_BYTES)
    if len(sample) == 4 * HEAD_BYTES:
        while sample and sample[-1] >= 0x80:  # Do not end inside a character.
            sample = sample[:-4]
    # Ids are not prose: one short chunk and no threshold turn the scoring of plausibility off.
    match = from_bytes(
        sample,
        steps=1,
        chunk_size=1,
        threshold=99,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(f"{source.name}: {_not_text('UTF-8, UTF-16 or Windows-1252')}")
    return match.encoding


def _not_text(encoding: str) -> str:
    return f"is not {encoding} text; if it has another encoding, name it with --encoding"


def _cut(data: bytes, quoted: bool) -> int:
    """The end of the last whole line. A carriage return at the very end may be half of one."""
    cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    if quoted and b'"' in data and data.count(b'"', 0, cut) % 2:
        at = cut
        for _ in range(1000):
            end, at = at, data.rfind(b"\n", 0, at - 1) + 1
            if not at:
                break
            if data.count(b'"', at, end) % 2:
                return at
    return cut
