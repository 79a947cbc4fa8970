"""The node table: ids, and any of side, label, split and features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_numpy
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.nodes.features import choose_features, read_features
from graphmill.storage.readers.nodes.files import NodeCells, open_node_tables, read_cells
from graphmill.storage.readers.nodes.labels import mask_columns, read_labels, read_split, words
from graphmill.storage.readers.nodes.matrix import FeatureMatrix
from graphmill.storage.readers.nodes.vectors import is_vector
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.nulls import is_null
from graphmill.storage.readers.tables.source import TableSource
from graphmill.storage.readers.values import Place, ids, labels

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class NodeTable:
    """Rows in the file's order. `on_dst` marks those of a bipartite graph's second side.

    `categories` are the text columns among the features.
    """

    name: str
    ids: pa.Array
    place: Place
    on_dst: NDArray[np.bool_]
    label: pa.Array | None = None
    split: pa.Array | None = None
    features: FeatureMatrix | None = None
    feature_columns: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_nodes(
    sources: Sequence[InputFile],
    settings: LoadSettings,
    bipartite: bool,
    id_spaces: Sequence[str] = (),
) -> NodeTable:
    return node_table(open_node_tables(sources, settings), settings, bipartite, id_spaces)


def node_table(
    tables: Sequence[TableSource],
    settings: LoadSettings,
    bipartite: bool,
    id_spaces: Sequence[str] = (),
) -> NodeTable:
    """`id_spaces` are those of the edges' two ends, if a Neo4j header names them."""
    cells = read_cells(tables, settings)
    titles, where, warnings = cells.titles, cells.name, list(cells.warnings)
    id_at, masks = _id_position(cells, settings), mask_columns(titles)
    label_at = _label_position(cells, settings, bool(masks))
    split_at = names.find(titles, "split", where)
    side_at = names.find(titles, "side", where) if bipartite else None
    vertex_ids = _ids(cells, id_at, settings, warnings)
    taken = {at for at in (id_at, label_at, split_at, side_at, *masks) if at is not None}
    chosen = choose_features(cells, settings, taken, warnings)
    features, feature_columns, categories = read_features(cells, chosen, settings, warnings)
    on_dst = np.full(len(vertex_ids), _is_dst_space(cells, id_at, id_spaces))
    if side_at is not None:
        sides = words(cells, side_at, {"src": "src", "dst": "dst"}, "side", settings.nulls)
        on_dst = on_dst if sides is None else to_numpy(pc.equal(sides, "dst").fill_null(False))
    label = None if label_at is None else read_labels(cells, label_at, settings.nulls, warnings)
    if settings.default_label is not None:
        if label_at is not None:
            raise InputError(f"{where}: has labels in {titles[label_at]!r}; drop --default-label")
        label = labels(pa.repeat(settings.default_label, cells.table.num_rows))
    return NodeTable(
        where,
        vertex_ids,
        cells.place,
        on_dst,
        label,
        read_split(cells, split_at, masks, settings.nulls),
        features,
        feature_columns,
        categories,
        warnings,
    )


def _id_position(cells: NodeCells, settings: LoadSettings) -> int:
    titles = cells.titles
    if settings.id_column is not None:
        return names.choose(titles, settings.id_column, "--id-column", cells.name)
    found = 0 if cells.first.own_width == 1 else names.id_column(titles)
    if found is None:
        raise InputError(
            f"{cells.name}: no column is called 'id'; "
            f"name one of {names.listed(titles)} with --id-column"
        )
    names.find(titles, titles[found], cells.name)  # Refuses a name that stands twice.
    return found


def _label_position(cells: NodeCells, settings: LoadSettings, has_masks: bool) -> int | None:
    titles, where = cells.titles, cells.name
    if settings.label_column is not None:
        return names.choose(titles, settings.label_column, "--label-column", where)
    if (found := names.find(titles, "label", where)) is not None or "y" not in titles:
        return found
    # PyG calls the label y. Beside a plain x, it is a coordinate.
    is_pyg = is_vector(cells, titles.index("x")) if "x" in titles else has_masks
    return titles.index("y") if is_pyg else None


def _ids(cells: NodeCells, at: int, settings: LoadSettings, warnings: list[str]) -> pa.Array:
    column = cells.column(at)
    if (row := first_true(is_null(column, settings.nulls))) is not None:
        cell = column[row].as_py()
        cause = "is empty" if cell in (None, "") else f"is {cell}, which stands for null"
        raise InputError(f"{cells.place(row)}: the id {cause}")
    if cells.is_text(at) and _TOTAL.fullmatch(name := column[-1].as_py()):
        place = cells.place(len(column) - 1)
        warnings.append(f"{place}: {name!r} is kept as a vertex; remove a row of totals")
    return ids(column, "the id", cells.place)


def _is_dst_space(cells: NodeCells, at: int, id_spaces: Sequence[str]) -> bool:
    space = names.id_space(cells.titles[at])
    if space and id_spaces and space not in id_spaces:
        raise InputError(
            f"{cells.name}: its ids are of the id space {space!r}, and the edges' are of "
            f"{names.listed(list(dict.fromkeys(id_spaces)))}"
        )
    return bool(space and id_spaces and space != id_spaces[0])
