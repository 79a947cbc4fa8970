"""Pajek: `*Vertices N` with optional labels, then arcs and edges as pairs, lists or a matrix."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.formats.preamble import sizes
from graphmill.storage.readers.model import EdgeFile, Edges, check_declared, held_piece, text_memory
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.values import ids, numbers, show

OPENING = re.compile(r"(\s*+%.*+)*+\s*\*(vertices|network)\s", re.IGNORECASE)
_WORD = re.compile(r'"((?:[^"\\]|\\.)*)"(?!\S)|"([^"]*)"|(\S+)')
_IS_DIRECTED = {"arcs": True, "arcslist": True, "matrix": True, "edges": False, "edgeslist": False}
# How an edge is drawn may follow its ends directly, without a weight.
_DRAWING = re.compile(r"[acdlpsw]|[ahk][12]|ap|l[cpr]|lphi|la|fos|font")
_PROJECT = ("partition", "vector", "permutation", "cluster", "hierarchy")


@dataclass
class _Network:
    """In a two-mode network, the first `left` vertices are one side."""

    text: TextFile
    count: int = 0
    left: int = 0
    labels: dict[int, str] = field(default_factory=dict)
    # A source, a target, a line and whether it is an arc, for each edge in turn.
    links: "array[int]" = field(default_factory=lambda: array("q"))
    weights: list[str | None] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def vertex(self, word: str, line: int) -> int:
        if not (word.isascii() and word.isdigit() and len(word) < 12):
            raise InputError(f"{self.text.place(line)}: {show(word)} is not a vertex number")
        if not 1 <= int(word) <= self.count:
            raise InputError(
                f"{self.text.place(line)}: the vertex {word} is outside 1 to {self.count}, which "
                "*Vertices declares"
            )
        return int(word) - 1

    def link(self, src: int, dst: int, weight: str | None, line: int, section: str) -> None:
        if self.left:
            src, dst = sorted((src, dst))
            if not src < self.left <= dst:
                raise InputError(f"{self.text.place(line)}: joins two vertices of the same mode")
        self.links.extend((src, dst, line, _IS_DIRECTED[section]))
        self.weights.append(weight)


def read_pajek(text: TextFile, settings: LoadSettings) -> EdgeFile:
    network = _parse(text)
    src, dst, lines, is_arc = np.array(network.links, np.int64).reshape(-1, 4).T
    directed = not network.left and (
        bool(is_arc.any()) if settings.directed is None else settings.directed
    )
    # Beside arcs, an edge is an arc each way.
    rows = np.repeat(np.arange(len(src)), 1 + (directed & (is_arc == 0) & (src != dst)))
    back = np.diff(rows, prepend=-1) == 0
    src, dst = np.where(back, dst[rows], src[rows]), np.where(back, src[rows], dst[rows])
    place = partial(_place, text.name, lines[rows])
    weight = None
    if settings.wants_weights and any(network.weights):
        cells = pa.array([cell or "1" for cell in network.weights]).take(to_arrow(rows))
        weight = numbers(cells, "the weight", place, "point")
    names = _names(network)
    sides = (names[: network.left], names[network.left :]) if network.left else (names,)
    edges = Edges(names.take(to_arrow(src)), names.take(to_arrow(dst)), weight, place)
    return EdgeFile(
        text.name,
        "pajek",
        [held_piece(edges)],
        memory=0,
        weighted=weight is not None,
        directed=directed,
        bipartite=bool(network.left),
        declared=sides,
        warnings=network.warnings,
    )


def _parse(text: TextFile) -> _Network:
    network, section, has_edges = _Network(text), "", False
    matrix: list[tuple[int, list[str]]] = []
    for line, words in _statements(text):
        if words[0].startswith("*"):
            _add_matrix(network, matrix)
            section = words[0][1:].lower()
            if section in _PROJECT and has_edges:
                network.warnings.append(f"{text.place(line)}: {words[0]} and the rest is not read")
                break
            _start_section(network, section, words, line)
            has_edges |= section in _IS_DIRECTED
            matrix = [(line, [])] if section == "matrix" else []
        elif section == "vertices":
            if (vertex := network.vertex(words[0], line)) in network.labels:
                raise InputError(f"{text.place(line)}: the vertex {words[0]} is declared again")
            network.labels[vertex] = words[1].strip() if words[1:] else ""
        elif section == "matrix":
            matrix.append((line, words))
        elif section.endswith("list"):
            src, *others = (network.vertex(word, line) for word in words)
            for dst in others:
                network.link(src, dst, None, line, section)
        elif section in _IS_DIRECTED and words[1:]:
            weight = words[2] if words[2:] and not _DRAWING.fullmatch(words[2]) else None
            src, dst = (network.vertex(word, line) for word in words[:2])
            network.link(src, dst, weight, line, section)
        else:
            expected = "two vertices" if section in _IS_DIRECTED else "*Vertices"
            raise InputError(f"{text.place(line)}: expected {expected}: {show(' '.join(words))}")
    _add_matrix(network, matrix)
    if not has_edges:
        raise InputError(f"{text.name}: has no *Arcs or *Edges, so it may be truncated")
    return network


def _statements(text: TextFile) -> Iterator[tuple[int, list[str]]]:
    lines = (line for block in text.blocks() for line in block.data.decode().split("\n")[:-1])
    for number, line in enumerate(lines):
        if (words := line.split()) and not words[0].startswith("%"):
            if '"' in line:
                words = [a.replace('\\"', '"') or b or c for a, b, c in _WORD.findall(line)]
            yield number, words


def _start_section(network: _Network, section: str, words: list[str], line: int) -> None:
    place = network.text.place(line)
    if section in ("network", "vertices") and network.count:
        raise InputError(f"{place}: a second network starts; give one network a file")
    if section == "vertices":
        network.count, *left = sizes(words[1:], [1, 2], "*Vertices COUNT", place)
        network.left = left[0] if left and left[0] < network.count else 0
        check_declared(network.count, text_memory(network.text) // 16, place)
    elif section != "network" and section not in _IS_DIRECTED:
        raise InputError(f"{place}: {show(words[0])} is no section of a Pajek network")


def _add_matrix(network: _Network, lines: list[tuple[int, list[str]]]) -> None:
    """Its rows may wrap. A two-mode matrix has a row for each vertex of the first mode."""
    if not lines:
        return
    height, width = network.left or network.count, network.count - network.left
    cells = [(line, word) for line, words in lines for word in words]
    if len(cells) != height * width:
        raise InputError(
            f"{network.text.place(lines[0][0])}: the matrix has {len(cells):,} values, not "
            f"{height:,} by {width:,}"
        )
    for at, (line, word) in enumerate(cells):
        if word.strip("-0."):
            network.link(at // width, network.left + at % width, word, line, "matrix")


def _names(network: _Network) -> pa.Array:
    """The labels if they tell all the vertices apart, and else their numbers."""
    labels, left = network.labels, network.left
    distinct = {(vertex < left, label) for vertex, label in labels.items() if label}
    if distinct and len(distinct) == network.count:
        written = pa.array([labels[vertex] for vertex in range(network.count)], pa.string())
        return ids(written, "the label", lambda _: network.text.name)
    if distinct:
        network.warnings.append(
            f"{network.text.name}: some labels are missing or repeated, so the ids are the "
            "vertices' numbers"
        )
    return to_arrow(np.arange(1, network.count + 1))


def _place(name: str, lines: NDArray[np.int64], row: int) -> str:
    return f"{name}, line {lines[row] + 1}"
