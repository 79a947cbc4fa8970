"""What is to be loaded: the files as they were understood, and what they agree on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from graphmill.configs.errors import InputError
from graphmill.configs.load import Duplicates, LoadSettings
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.nodes import NodeTable


@dataclass(frozen=True)
class Job:
    """`directed` is None where it holds unless every edge turns out to have its reverse."""

    files: Sequence[EdgeFile]
    nodes: NodeTable | None
    settings: LoadSettings
    bipartite: bool
    directed: bool | None
    warn: Callable[[str], None]

    @property
    def name(self) -> str:
        return self.files[0].name if len(self.files) == 1 else str(self.settings.graph)

    @property
    def sides(self) -> int:
        """How many id spaces there are."""
        return 2 if self.bipartite else 1

    @property
    def rule(self) -> Duplicates:
        return self.settings.duplicates or "first"

    @property
    def has_weights(self) -> bool:
        return any(file.weighted for file in self.files)

    def check_entries(self, held: Sequence[int]) -> None:
        """Hold each file to its header, before anything of the declared size is made."""
        for file, entries in zip(self.files, held, strict=True):
            if file.promise and (warning := file.promise.check(entries)):
                self.warn(warning)
        declares = any(
            side if isinstance(side, int) else len(side) for f in self.files for side in f.declared
        )
        if not any(held) and not declares:
            raise InputError(f"{self.name}: is empty, or holds no edges")


@dataclass(frozen=True)
class Counts:
    """`read` edges became `edges` distinct ones."""

    read: int
    loops: int
    edges: int
    conflicts: int
    directed: bool

    @property
    def duplicates(self) -> int:
        return self.read - self.loops - self.edges


def agree(files: Sequence[EdgeFile], settings: LoadSettings) -> tuple[bool, bool | None]:
    """Whether the graph is bipartite, and its direction. Files that differ are refused."""
    first, *others = [file for file in files if file.pieces] or files
    for file in others:
        if file.weighted != first.weighted:
            with_, without = (file, first) if file.weighted else (first, file)
            raise InputError(
                f"{without.name}: has no weights, but {with_.name} has; --weight none ignores them"
            )
        if file.bipartite != first.bipartite and not settings.bipartite:
            raise InputError(f"{file.name}: only one of this file and {first.name} is bipartite")
        if file.declared or first.declared:
            raise InputError(
                f"{file.name}: cannot be joined with {first.name}, since one of them declares a "
                "whole graph; name one file"
            )
    if first.bipartite or settings.bipartite:
        if settings.directed:
            raise InputError(f"{first.name}: is bipartite, and so undirected: leave out --directed")
        if len(first.declared) == 1:
            raise InputError(
                f"{first.name}: its vertices have no sides, so --bipartite cannot apply"
            )
        return True, False
    if settings.directed is not None:
        return False, settings.directed
    stated: dict[bool | Literal["unless symmetric"], str] = {
        file.directed: file.name for file in files if file.directed is not None
    }
    if len(stated) > 1:
        one, other, *_ = stated.values()
        raise InputError(
            f"{one} and {other} state different directions: give --directed or --undirected"
        )
    return False, None if "unless symmetric" in stated else True in stated
