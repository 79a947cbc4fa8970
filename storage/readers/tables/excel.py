"""A sheet of an Excel workbook. It is read as the CSV that it shows, titles and empty rows too."""

import csv
import io
from dataclasses import replace
from datetime import date
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.extras import import_extra
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.delimited import open_delimited
from graphmill.storage.readers.tables.source import Role, TableSource
from graphmill.storage.readers.text.file import TextFile

_USUAL_SHEETS = {"edges": ("edges", "links"), "nodes": ("nodes", "vertices")}
# Excel keeps 15 digits. A longer number is written as Excel shows it, and so is warned of as an id.
_EXACT_BELOW = 1e15


def open_excel(source: InputFile, settings: LoadSettings, role: Role) -> TableSource:
    calamine = import_extra("python_calamine", "excel", source.name, "an Excel workbook")
    with source.open() as file:
        content = io.BytesIO(file.read())
    try:
        book = calamine.CalamineWorkbook.from_filelike(content)
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        title = _chosen_sheet(book, shown, source.name, settings, role)
        rows = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise InputError(f"{source.name}: the workbook cannot be read ({error})") from None
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_shown, r) for r in rows)
    sheet = InputFile.holding(f"{source.name}, sheet {title!r}", text.getvalue().encode())
    known = {"delimiter": "tab", "decimal": settings.decimal or "point"}
    table = open_delimited(TextFile.of(sheet, "utf_8"), settings.model_copy(update=known), role)
    return replace(table, format="xlsx")


def _chosen_sheet(
    book: Any, shown: list[str], name: str, settings: LoadSettings, role: Role
) -> str:
    given, flag = (
        (settings.sheet, "--sheet") if role == "edges" else (settings.nodes_sheet, "--nodes-sheet")
    )
    if given is not None:
        found = [title for title in book.sheet_names if title.casefold() == given.casefold()]
        if not found:
            raise InputError(
                f"{name}: {flag} {given!r} is none of its sheets: {names.listed(book.sheet_names)}"
            )
        return str(found[0])
    usual = [title for title in shown if title.strip().lower() in _USUAL_SHEETS[role]]
    filled = usual or [title for title in shown if book.get_sheet_by_name(title).height]
    if not filled:
        raise InputError(f"{name}: the workbook is empty")
    if filled[1:]:
        raise InputError(f"{name}: has the sheets {names.listed(filled)}; name one with {flag}")
    return filled[0]


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        if abs(cell) >= _EXACT_BELOW:
            return f"{cell:.14E}"
        return str(int(cell)) if cell.is_integer() else repr(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell)
