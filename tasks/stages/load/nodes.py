"""Opening the node table, and reading it whole if it fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from graphmill.configs.errors import InputError
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.tables.source import TableSource
from graphmill.storage.sources import Source
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.load.inputs import input_file

if TYPE_CHECKING:
    from graphmill.storage.readers.nodes.table import NodeLayout

# A category's cell is one feature for each value, in its block, in the matrix and in a mask.
_ONE_HOT_BYTES = 9


def open_nodes(
    context: Context, files: Sequence[EdgeFile], placed: Callable[[Source], Source]
) -> list[TableSource]:
    """Its files, if any. Without one, the options that need one are refused."""
    settings = context.settings.load
    if sources := context.sources.get("nodes"):
        from graphmill.storage.readers.nodes.files import open_node_tables

        return open_node_tables([input_file(context, placed(each)) for each in sources], settings)
    if settings.features not in (None, ["none"]) or (
        (settings.id_column or settings.label_column)
        and files[0].format not in ("graphml", "gml", "lg")
    ):
        raise InputError(
            "--id-column, --label-column and --features need a node table: give --nodes"
        )
    if settings.default_label is not None:
        raise InputError("--default-label needs a list of vertices: give --nodes")
    return []


def id_spaces(files: Sequence[EdgeFile]) -> Sequence[str]:
    return next((file.id_spaces for file in files if file.id_spaces), ())


def one_hot_bytes(layout: NodeLayout, rows: int) -> int:
    """What categories add to a table's need, which its files cannot tell."""
    widths = (column.width for column in layout.features if column.categories is not None)
    return _ONE_HOT_BYTES * rows * sum(widths)
