"""MatrixMarket: entry (i, j) is an edge from i to j."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.formats.preamble import first_statement, sizes
from graphmill.storage.readers.model import (
    DeclaredEdgeCount,
    EdgeFile,
    Edges,
    check_declared,
    text_memory,
    text_pieces,
)
from graphmill.storage.readers.text.file import Block, TextFile
from graphmill.storage.readers.text.rows import Dialect, split_rows
from graphmill.storage.readers.values import Place, numbers, positions, show

BANNER = re.compile(r"\s*%+\s*MatrixMarket\b", re.IGNORECASE)
_KINDS = re.compile(
    r"matrix (coordinate|array) (real|double|integer|pattern|complex)"
    r"(?: (general|symmetric|skew-symmetric|hermitian))?"
)


@dataclass(frozen=True)
class _Matrix:
    """`mirror` is the factor on the weights of the triangle left out, or 0 to leave it out."""

    text: TextFile
    rows: int
    columns: int
    width: int
    weighted: bool
    symmetry: str
    mirror: int

    def coordinates(self, block: Block) -> Edges:
        rows = split_rows(block, Dialect(None, self.width, "%"), range(2 + self.weighted))
        src = positions(rows.columns[0], self.rows, "the row", rows.place)
        dst = positions(rows.columns[1], self.columns, "the column", rows.place)
        weight = numbers(rows.columns[2], "the weight", rows.place) if self.weighted else None
        return self._edges(src, dst, weight, rows.place, len(src))

    def array(self, start: int, _threads: int) -> Iterator[Edges]:
        """Values column by column, where zero is no edge."""
        skipped = int(self.symmetry == "skew-symmetric")
        tops = np.zeros(self.columns, np.int64)
        if self.symmetry != "general":
            tops = np.arange(self.columns) + skipped
        starts = np.concatenate([[0], np.cumsum(self.rows - tops)[:-1]])
        done = 0
        for block in self.text.blocks(start):
            rows = split_rows(block, Dialect(None, 1, "%"), [0])
            values = numbers(rows.columns[0], "the value", rows.place)
            kept = np.flatnonzero(values)
            column = np.searchsorted(starts, done + kept, "right") - 1
            row = done + kept - starts[column] + tops[column]
            weight = values[kept] if self.weighted else None
            edges = self._edges(row + 1, column + 1, weight, rows.place, len(values))
            yield replace(edges, place=lambda _: self.text.name)
            done += len(values)

    def _edges(
        self,
        src: NDArray[np.int64],
        dst: NDArray[np.int64],
        weight: NDArray[np.float64] | None,
        place: Place,
        entries: int,
    ) -> Edges:
        if not self.mirror:
            return Edges(to_arrow(src), to_arrow(dst), weight, place, entries)
        off = np.flatnonzero(src != dst)
        origin = np.concatenate([np.arange(len(src)), off])
        src, dst = np.concatenate([src, dst[off]]), np.concatenate([dst, src[off]])
        if weight is not None:
            weight = np.concatenate([weight, self.mirror * weight[off]])
        return Edges(to_arrow(src), to_arrow(dst), weight, lambda row: place(origin[row]), entries)


def read_matrix_market(text: TextFile, settings: LoadSettings) -> EdgeFile:
    top, banner = first_statement(text, "")
    kinds = BANNER.match(banner) and _KINDS.fullmatch(
        " ".join(BANNER.sub("", banner).lower().split())
    )
    if not kinds or kinds.group(1, 2) == ("array", "pattern"):
        raise InputError(f"{text.place(top)}: {show(banner)} is no MatrixMarket banner of a matrix")
    dense, field, symmetry = kinds[1] == "array", kinds[2], kinds[3] or "general"
    if field == "complex" and (dense or settings.wants_weights):
        advice = "" if dense else "; give --weight none to load only the structure"
        raise InputError(f"{text.place(top)}: complex values cannot be weights{advice}")
    line, statement = first_statement(text, "%")
    place = text.place(line)
    rows, columns, *rest = sizes(
        statement.split(), [2 if dense else 3], "rows columns entries", place
    )
    if symmetry != "general" and rows != columns:
        raise InputError(f"{place}: a {symmetry} matrix must be square, not {rows} by {columns}")
    triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    entries = rest[0] if rest else rows * columns if symmetry == "general" else triangle
    bipartite = rows != columns or settings.bipartite
    declared = (rows, columns) if bipartite else (rows,)
    check_declared(sum(declared), min(entries, text_memory(text)), place)
    is_skew, mirror = symmetry == "skew-symmetric", 0
    if symmetry != "general" and (settings.directed or bipartite):
        mirror = -1 if is_skew else 1
    matrix = _Matrix(
        text.without_head(),
        rows,
        columns,
        width={"pattern": 2, "complex": 4}.get(field, 3),
        weighted=field != "pattern" and settings.wants_weights,
        symmetry=symmetry,
        mirror=mirror,
    )
    start = text.head.offsets[line + 1]
    warnings = []
    if is_skew and matrix.weighted and not mirror:
        warnings.append(f"{text.name}: skew-symmetric, so each edge keeps the sign that is stored")
    return EdgeFile(
        text.name,
        "mtx",
        [partial(matrix.array, start)]
        if dense
        else text_pieces(text, line + 1, matrix.coordinates),
        text_memory(text),
        matrix.weighted,
        directed=symmetry == "general" and not bipartite,
        bipartite=bipartite,
        declared=declared,
        declared_count=DeclaredEdgeCount(entries, place),
        warnings=warnings,
    )
