"""The line in which a format declares its size."""

import re
from collections.abc import Collection, Iterator

from graphmill.configs.errors import InputError
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.values import show


def statements(text: TextFile, comments: str) -> Iterator[tuple[int, str]]:
    """The head's lines that are neither blank nor comments, with their numbers."""
    lines = enumerate(line.strip() for line in text.head.lines)
    return ((at, line) for at, line in lines if line and line[0] not in comments)


def first_statement(text: TextFile, comments: str) -> tuple[int, str]:
    if found := next(statements(text, comments), None):
        return found
    raise InputError(
        f"{text.place(len(text.head.lines))}: the header with the graph's size is missing"
    )


def sizes(words: list[str], lengths: Collection[int], shape: str, place: str) -> list[int]:
    if len(words) in lengths and all(re.fullmatch("[0-9]{1,18}", word) for word in words):
        return [int(word) for word in words]
    raise InputError(f"{place}: expected the sizes '{shape}', found {show(' '.join(words))}")
