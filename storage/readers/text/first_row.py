"""Whether an edge list's first row is an edge or a header. A wrong guess would go unnoticed."""

import re
from dataclasses import replace
from typing import NoReturn

from graphmill.configs.errors import InputError
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.text.layout import IsHeader, Layout
from graphmill.storage.readers.text.rows import Row, filled
from graphmill.storage.readers.values import is_number, show


def commented_header(layout: Layout, is_header: IsHeader) -> list[str] | None:
    """Column names in the comment just above the data, as SNAP and NumPy write them."""
    above = [line for line in layout.text.head.lines[: layout.rows[0].line] if line.strip()]
    if not above or above[-1].lstrip()[0] not in layout.dialect.comments:
        return None
    cells = filled(layout.dialect.cells(above[-1].lstrip("#% \t")))
    return cells if len(cells) == layout.dialect.width and is_header(cells) else None


def settle_first_row(layout: Layout, warnings: list[str]) -> Layout:
    """The layout with its first row as a header or as an edge. Real doubt is refused."""
    if layout.header is None:
        return _names_above_names(layout, warnings)
    pair = names.endpoints(layout.header.cells)
    if any(map(names.stated_type, layout.header.cells)):
        return layout
    if pair is not None:
        return _familiar_header(layout, layout.header, pair)
    if not any(map(names.sounds_like_column, layout.header.cells)):
        place, line = _quote(layout, layout.header)
        warnings.append(
            f"{place}: took {line} as the columns' names; if it is an edge, give --no-header"
        )
    return layout


def _familiar_header(layout: Layout, header: Row, pair: tuple[int, int]) -> Layout:
    """Vertices, too, get called node1 and node2, or start and end."""
    ends = [header.cells[at] for at in pair]
    weighted = any(map(is_number, header.cells))
    below = {cell for at in pair for cell in layout.column(at) if not is_number(cell)}
    if not below or (names.plain(ends[0]) in ("src", "source", "from") and not weighted):
        return layout
    if below.intersection(ends) and not layout.title:
        return replace(layout, header=None, rows=[header, *layout.rows])
    stem = ends[0][:-1] if ends[0][:-1] == ends[1][:-1] else ""
    if weighted or (stem and any(re.fullmatch(rf"{re.escape(stem)}(\d+|\w)", c) for c in below)):
        _refuse(layout, header)
    return layout


def _names_above_names(layout: Layout, warnings: list[str]) -> Layout:
    first, rest = layout.rows[0], layout.rows[1:]
    ends = first.cells[:2]
    if (
        len(first.cells) != layout.dialect.width
        or not all(ends)
        or any(map(is_number, first.cells))
    ):
        return layout
    if not rest or layout.dialect.dictionaries or re.search("@|://", "".join(ends)):
        return layout
    later = "\n".join(layout.text.head.lines[first.line + 1 :])
    if any(re.search(rf'(?<![^\s,;|"]){re.escape(end)}(?![^\s,;|"])', later) for end in ends):
        return layout
    digits = [bool(re.search("[0-9]", end)) for end in ends]
    coded = [all(re.search("[0-9]", cell) for cell in layout.column(at)) for at in (0, 1)]
    if all(digits) and all(coded):
        return layout
    wordy = [sum(map(names.sounds_like_column, layout.column(at))) > len(rest) / 2 for at in (0, 1)]
    if all(map(names.sounds_like_column, ends)) and (not any(wordy) or all(coded)):
        return layout.with_header()
    if layout.dialect.delimiter is not None or all(coded):
        _refuse(layout, first)
    place, line = _quote(layout, first)
    warnings.append(f"{place}: took {line} as an edge; if it names the columns, give --header")
    return layout


def _quote(layout: Layout, row: Row) -> tuple[str, str]:
    return layout.text.place(row.line), show(layout.text.head.lines[row.line])


def _refuse(layout: Layout, row: Row) -> NoReturn:
    place, line = _quote(layout, row)
    raise InputError(
        f"{place}: {line} could be an edge or the columns' names: "
        "say which with --no-header or --header"
    )
