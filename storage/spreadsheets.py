"""Tables as CSV that a spreadsheet can open without running anything."""

import json
from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

# What starts a formula, also behind blanks and in full-width forms. A negative integer does not.
_FORMULA = r"^([\t\r\n]|[\s\pZ]*[=+\-@＝＋－＠])"
_INTEGER = r"^-[0-9]+$"


def write_csv(sink: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Text that looks like a formula gets a `'` before it, and lists are written as JSON."""
    with csv.CSVWriter(sink, _escape_table(schema.empty_table()).schema) as writer:
        for table in tables:
            writer.write_table(_escape_table(table))


def _escape_table(table: pa.Table) -> pa.Table:
    titles = _escape_formulas(pa.chunked_array([table.column_names], pa.string())).to_pylist()
    return pa.Table.from_arrays(
        [_escape_formulas(_flat(column)) for column in table.columns], titles
    )


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _flat(column.cast(kind.value_type))
    if pa.types.is_nested(kind):
        cells = [json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_pylist()]
        return pa.chunked_array([cells], pa.string())
    if kind in (pa.binary(), pa.large_binary()):
        texts = [cell and cell.decode(errors="backslashreplace") for cell in column.to_pylist()]
        return pa.chunked_array([texts], pa.string())
    return column.cast(pa.string()) if kind in (pa.large_string(), pa.string_view()) else column


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column
    is_formula = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(is_formula).as_py():
        return column
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, _INTEGER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
