"""The formats that list vertices and edges as records with attributes: .lg, GraphML and GML."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.load import Format, LoadSettings
from graphmill.storage.readers.model import EdgeFile, Edges, held_piece
from graphmill.storage.readers.values import Place, ids, labels, numbers, show

# Among this many vertices, labels that never repeat are names and not classes.
_NAMES_FROM = 20


class _Vertex(NamedTuple):
    line: int
    id: str
    label: str


@dataclass
class Records:
    """Gathers one graph. Attributes are text, under names in lower case."""

    name: str
    format: Format
    settings: LoadSettings
    directed: bool | None = None
    weight_names: tuple[str, ...] = ("weight",)
    _vertices: dict[str, _Vertex] = field(default_factory=dict)
    _src: list[str] = field(default_factory=list)
    _dst: list[str] = field(default_factory=list)
    _weights: list[str | None] = field(default_factory=list)
    _lines: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        # With a node table, these options are about its columns.
        own = self.settings.nodes is None
        self._id_name = (own and self.settings.id_column) or None
        self._label_name = (own and self.settings.label_column) or None
        if not self.settings.wants_weights:
            self.weight_names = ()
        elif self.settings.weight:
            self.weight_names = (self.settings.weight.lower(),)

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def add_vertex(self, key: str, attributes: dict[str, str], line: int) -> None:
        if key in self._vertices:
            raise InputError(
                f"{self.place(line)}: the vertex {show(key)} is declared again, "
                f"after line {self._vertices[key].line}"
            )
        id_name = (self._id_name or "id").lower()
        vertex_id = key if id_name == "id" else attributes.get(id_name, "")
        label = attributes.get((self._label_name or "label").lower(), "")
        self._vertices[key] = _Vertex(line, vertex_id, label)

    def add_edge(self, src: str, dst: str, attributes: dict[str, str], line: int) -> None:
        self._src.append(src)
        self._dst.append(dst)
        self._weights.append(
            next((attributes[n] for n in self.weight_names if n in attributes), None)
        )
        self._lines.append(line)

    def finish(self) -> EdgeFile:
        warnings: list[str] = []
        vertices = list(self._vertices.values())
        names, classes = [each.id for each in vertices], [each.label for each in vertices]
        declared = ids(_strings(names), "the vertex's id", lambda at: self.place(vertices[at].line))
        if len(set(names)) < len(names):
            raise InputError(
                f"{self.name}: --id-column {self._id_name!r} is the same for two vertices"
            )
        place: Place = partial(_place, self.name, self._lines)
        src, dst = (
            ids(self._ends(keys, place), what, place)
            for keys, what in ((self._src, "the source"), (self._dst, "the target"))
        )
        missing = self._weights.count(None)
        weight = None
        if missing < len(self._weights):
            cells = _strings(["1" if cell is None else cell for cell in self._weights])
            weight = numbers(cells, "the weight", place, advice="; --weight none ignores weights")
            if missing:
                warnings.append(f"{self.name}: {missing:,} edges have no weight, and were given 1")
        elif self.settings.weight and self.weight_names:
            raise InputError(
                f"{self.name}: no edge has the attribute {self.settings.weight!r} of --weight"
            )
        return EdgeFile(
            self.name,
            self.format,
            [held_piece(Edges(src, dst, weight, place))],
            memory=0,
            weighted=weight is not None,
            directed=self.directed,
            declared=(declared,),
            labels=self._labels(classes, warnings),
            warnings=warnings,
        )

    def _ends(self, keys: list[str], place: Place) -> pa.Array:
        try:
            return _strings([self._vertices[key].id for key in keys])
        except KeyError as error:
            where = place(keys.index(error.args[0]))
            raise InputError(f"{where}: the vertex {show(error.args[0])} is not declared") from None

    def _labels(self, classes: list[str], warnings: list[str]) -> pa.Array | None:
        given = [label for label in classes if label]
        if not given and self._label_name:
            raise InputError(
                f"{self.name}: no vertex has the attribute {self._label_name!r} of --label-column"
            )
        if not given or (self._id_name or "").lower() == (self._label_name or "label").lower():
            return None
        if (
            self.format != "lg"
            and not self._label_name
            and len(set(given)) == len(given) >= _NAMES_FROM
        ):
            warnings.append(
                f"{self.name}: no two vertices share a label, so the labels were left out as "
                "names; --id-column label makes them the ids, and --label-column label keeps them"
            )
            return None
        return labels(_strings(classes))


def _strings(values: list[str]) -> pa.Array:
    return pa.array(values, pa.string())


def _place(name: str, lines: list[int], row: int) -> str:
    return f"{name}, line {lines[row]}"
