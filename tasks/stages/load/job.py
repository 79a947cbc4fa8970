"""What is to be loaded: the files as they were understood, and what they agree on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import Duplicates, LoadSettings
from graphmill.configs.times import EPOCH, show_moment
from graphmill.storage.frame_renumbering import FrameRenumberer
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.partitions import partition_of
from graphmill.storage.renumbering import HostRenumberer, Renumberer
from graphmill.tasks.stages.load.chunks import RowCounts
from graphmill.tasks.stages.load.freshness import is_future

if TYPE_CHECKING:
    from graphmill.storage.readers.nodes.table import NodeTable


def renumberer_of(frames: str | None) -> Renumberer:
    return FrameRenumberer(frames) if frames else HostRenumberer()


@dataclass(frozen=True)
class LoadJob:
    """`directed` is None where it holds unless every edge turns out to have its reverse.

    `frames` names the data-frame library that reads Parquet and renumbers, if not Arrow.
    """

    files: Sequence[EdgeFile]
    nodes: NodeTable | None
    settings: LoadSettings
    bipartite: bool
    directed: bool | None
    warn: Callable[[str], None]
    frames: str | None = None
    # False under a memory limit, which sets no room aside for LLVM.
    uses_kernels: bool = False

    @property
    def renumberer(self) -> Renumberer:
        return renumberer_of(self.frames)

    @property
    def name(self) -> str:
        return self.files[0].name if len(self.files) == 1 else self.settings.graph_name

    @property
    def sides(self) -> int:
        """How many id spaces there are."""
        return 2 if self.bipartite else 1

    @property
    def declared(self) -> Sequence[pa.Array | int]:
        """For each side, the vertices that exist without an edge. A number n stands for 1 … n."""
        return next((file.declared for file in self.files if file.declared), (0, 0))[: self.sides]

    @property
    def rule(self) -> Duplicates:
        return self.settings.duplicates or "first"

    @property
    def has_weights(self) -> bool:
        return any(file.weighted for file in self.files)

    @property
    def has_times(self) -> bool:
        return self.settings.time is not None

    def check_entries(self, counts: Sequence[RowCounts]) -> None:
        """Check each file against its header, before anything of the declared size is made."""
        for file, each in zip(self.files, counts, strict=True):
            if file.declared_count and (warning := file.declared_count.check(each.entries)):
                self.warn(warning)
        total = sum(counts, RowCounts())
        if total.missing_ends == total.entries > 0:
            raise InputError(f"{self.name}: holds no edge, since every row lacks an end")
        if self.has_times:
            self._check_times(counts)
        declares = any(
            side if isinstance(side, int) else len(side) for f in self.files for side in f.declared
        )
        if not any(each.entries for each in counts) and not declares:
            raise InputError(f"{self.name}: is empty, or holds no edges")

    def _check_times(self, counts: Sequence[RowCounts]) -> None:
        window = self.settings.window
        if not any(each.edges for each in counts):
            advice = ""
            if window and self.settings.time_format is None:
                advice = "; if its times are day numbers or Excel's, give --time-format"
            raise InputError(f"{self.name}: holds no edge {window}".strip() + advice)
        oldest, newest = sum(counts, RowCounts()).span.moments
        if window.since and EPOCH < window.since < EPOCH + timedelta(7) and oldest.year > 1970:
            raise InputError(
                f"--since is {show_moment(window.since)}: a bare number is a Unix time; write an "
                "age with its unit, as in 30d, or a date as in 2026-03-01"
            )
        if oldest.year in (1969, 1970) and self.settings.time_format is None:
            self.warn(
                f"{self.name}: an edge is dated {show_moment(oldest)}; a small number is read as "
                "seconds since 1970, and --time-format days, excel or seconds says what it counts"
            )
        if is_future(newest):
            self.warn(f"{self.name}: an edge is dated {show_moment(newest)}, in the future")
        for file, each in zip(self.files, counts, strict=True):
            if window and each.span and (partition := partition_of(file.name, self.settings)):
                oldest, newest = each.span.moments
                if oldest < partition.first or newest > partition.last:
                    stray = show_moment(oldest if oldest < partition.first else newest)
                    self.warn(
                        f"{file.name}: holds an edge of {stray}, outside its folder's time, so "
                        "skipped folders may hold edges of the window; --partition-key none "
                        "reads them all"
                    )
                    return


@dataclass(frozen=True)
class EdgeCounts:
    """The rows that were `read` became `edges` distinct ones.

    If any were repeats, `ends` counts how often each vertex was a source, and a target, a
    range of vertices at a time.
    """

    read: RowCounts
    loops: int
    edges: int
    conflicts: int
    directed: bool
    ends: Iterable[NDArray[np.int64]] | None

    @property
    def duplicates(self) -> int:
        return self.read.edges - self.loops - self.edges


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
