"""The edges in scratch, filed by the ranges of their two ends, and a range's share of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.edge_blocks import Arcs, Section, cut_sections, pair_keys
from graphmill.engines.ranges import VertexRanges
from graphmill.storage.files import Location
from graphmill.storage.readers.buffers import to_numpy, whole
from graphmill.storage.scratch import Scratch
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.progress import Advance

# Which of its edges a vertex receives along. An undirected graph has only "both".
Direction = Literal["in", "out", "both"]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class StoredSection(NamedTuple):
    src_range: int
    dst_range: int
    file: Location
    start: int
    stop: int
    segments: int
    edges: int

    def read(self) -> Section:
        return Section.from_bytes(self.file.read(self.start, self.stop), self.segments, self.edges)


@dataclass
class SectionCache:
    """The sections that were read first stay. A sweep is a cycle, so evicting gains nothing."""

    free: int = 0
    sections: dict[StoredSection, Section] = field(default_factory=dict)

    def read(self, stored: StoredSection) -> Section:
        if (section := self.sections.get(stored)) is None:
            section = stored.read()
            if (size := stored.stop - stored.start) <= self.free:
                self.sections[stored], self.free = section, self.free - size
        return section


@dataclass(frozen=True)
class Share:
    """A range of vertices, and where the edges that touch it are. It is small to send."""

    ranges: VertexRanges
    number: int
    directed: bool
    threads: int
    # By the number of the range at the other end.
    tiles: dict[int, list[StoredSection]]
    cache: SectionCache = field(default_factory=SectionCache)

    @property
    def vertices(self) -> range:
        return self.ranges[self.number]

    def edges_with(self, other: int) -> int:
        return sum(stored.edges for stored in self.tiles.get(other, ()))

    def arcs_from(self, other: int, direction: Direction) -> Iterator[Arcs]:
        """The arcs along which this range receives from another, or from itself."""
        forwards, backwards = (direction != way or not self.directed for way in ("out", "in"))
        for stored in self.tiles.get(other, ()):
            ways = [True] if forwards and stored.dst_range == self.number else []
            ways += [False] if backwards and stored.src_range == self.number else []
            if ways:
                section = self.cache.read(stored)
                yield from (
                    Arcs(section, way, self.ranges.block_bits, self.threads) for way in ways
                )


@dataclass(frozen=True)
class EdgeGrid:
    """Each edge is in one section. No step on it holds more than `batch` edges."""

    ranges: VertexRanges
    directed: bool
    scratch: Scratch
    batch: int
    sections: tuple[StoredSection, ...] = ()

    def filled(
        self, loaded: StoredGraph, weights: bool, pool: Pool, advance: Advance
    ) -> "EdgeGrid":
        """With the graph's edges, after one pass over them."""
        columns = ["src", "dst", "weight"] if weights else ["src", "dst"]
        sections = []
        for rows, cut in pool.map(_cut, _runs_of_groups(loaded, self.batch), loaded, columns, self):
            sections += cut
            advance(len(rows))
        return self._with(sections, self.directed)

    def undirected(self, pool: Pool) -> "EdgeGrid":
        """The same edges without direction or weights, where two opposite arcs are one edge."""
        if not self.directed:
            return self
        pieces = pool.map(_merge_opposites, self.tiles().items(), self._with([], False))
        return self._with([stored for _, cut in pieces for stored in cut], False)

    def tiles(self) -> dict[tuple[int, int], list[StoredSection]]:
        """The sections between each two ranges, the lower of which comes first."""
        tiles = defaultdict(list)
        for stored in self.sections:
            tiles[min(stored[:2]), max(stored[:2])].append(stored)
        return tiles

    def shares(self, threads: int) -> list[Share]:
        numbers = range(len(self.ranges))
        shares = [Share(self.ranges, number, self.directed, threads, {}) for number in numbers]
        for (low, high), sections in sorted(self.tiles().items()):
            shares[low].tiles[high] = shares[high].tiles[low] = sections
        return shares

    def _with(self, sections: list[StoredSection], directed: bool) -> "EdgeGrid":
        # A fixed order, so that the rounding does not depend on which worker was faster.
        ordered = sorted(sections, key=lambda stored: (stored.file.url, stored.start))
        return EdgeGrid(self.ranges, directed, self.scratch, self.batch, tuple(ordered))


def _runs_of_groups(loaded: StoredGraph, batch: int) -> list[range]:
    """Whole row groups, joined while they fit a batch."""
    runs: list[range] = []
    for group in loaded.table("edges").groups:
        if runs and group.rows.stop - runs[-1].start <= batch:
            runs[-1] = range(runs[-1].start, group.rows.stop)
        else:
            runs.append(group.rows)
    return runs


def _cut(
    rows: range, loaded: StoredGraph, columns: Sequence[str], grid: EdgeGrid
) -> list[StoredSection]:
    table, sections = loaded.table("edges"), []
    fits = len(rows) <= grid.batch
    batches: Any = [table.read(rows, columns)] if fits else table.batches(rows, columns, grid.batch)
    for number, batch in enumerate(batches):
        src, dst, *weights = (to_numpy(whole(batch[name])) for name in columns)
        cut = cut_sections(grid.ranges, src, dst, weights[0] if weights else None)
        sections += _write(grid.scratch.folder / f"grid/{rows.start:015d}-{number:06d}", cut)
    return sections


def _merge_opposites(
    tile: tuple[tuple[int, int], list[StoredSection]], grid: EdgeGrid
) -> list[StoredSection]:
    """A tile that passes a batch takes several passes, each for the edges of one hash."""
    (low, high), given = tile
    passes, sections = -(-sum(stored.edges for stored in given) // grid.batch), []
    for number in range(passes):
        pieces = (_undirected_keys(stored, grid.ranges) for stored in given)
        keys = np.concatenate([k[(k * _GOLDEN_RATIO >> 32) % passes == number] for k in pieces])
        keys.sort()
        keys = np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))
        cut = cut_sections(grid.ranges, (keys >> 32).astype(np.int32), keys.astype(np.int32), None)
        sections += _write(grid.scratch.folder / f"undirected/{low}-{high}-{number}", cut)
    return sections


def _undirected_keys(stored: StoredSection, ranges: VertexRanges) -> NDArray[np.uint64]:
    src, dst = stored.read().ends(ranges.block_bits)
    src += ranges[stored.src_range].start
    dst += ranges[stored.dst_range].start
    return pair_keys(np.minimum(src, dst), np.maximum(src, dst))


def _write(file: Location, sections: Iterable[tuple[int, int, Section]]) -> list[StoredSection]:
    written, at = [], 0
    with file.replacing() as sink:
        for src_range, dst_range, section in sections:
            start, at = at, at + sum(sink.write(part.tobytes()) for part in section.buffers())
            sizes = len(section.segments), len(section.edges)
            written.append(StoredSection(src_range, dst_range, file, start, at, *sizes))
    return written
