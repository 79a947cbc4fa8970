"""Which of the node table's columns are features, and how each is written."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from operator import add

import numpy as np
import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import string_offsets
from graphmill.storage.readers.nodes.features import FeatureColumn, is_plain_decimals
from graphmill.storage.readers.nodes.files import NodeCells
from graphmill.storage.readers.nodes.pieces import NodePieces
from graphmill.storage.readers.nodes.vectors import has_brackets, is_vector, vector_width
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.amounts import (
    currency_of,
    is_numeric,
    sampled_mark,
    without_currency,
)
from graphmill.storage.readers.tables.nulls import with_nulls
from graphmill.storage.readers.tables.source import SAMPLE_ROWS
from graphmill.storage.readers.values import (
    MISSING,
    NUMBER,
    Mark,
    decimal_mark,
    is_string,
    matches,
    without_accounting,
)

MOST_CATEGORIES = 1000
# Ours and Spark's, DGL's, and PyG's.
_VECTOR_NAMES = ("features", "feat", "x")


@dataclass(frozen=True)
class _Counts:
    """A column's cells that are not null in the file, and those `given` a value. The rest count
    text: cells that are no word for a missing value, that are numbers, and pieces with a sign."""

    valid: int
    given: int
    stated: int = 0
    numbers: int = 0
    brackets: int = 0
    commas: int = 0
    points: int = 0

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(*map(add, astuple(self), astuple(other)))


def feature_columns(
    pieces: NodePieces, settings: LoadSettings, taken: Collection[int], warnings: list[str]
) -> list[FeatureColumn]:
    cells, nulls, named = pieces.first, settings.nulls, settings.features
    candidates = _unnamed(cells, taken) if named is None else _named(cells, named, taken)
    texts = [at for at in candidates if cells.is_text(at)]
    # Only a column that --features names may hold amounts with a currency sign.
    signs = {
        at: currency_of(pieces.head(partial(_given, at=at, nulls=nulls), SAMPLE_ROWS))
        for at in (texts if named else ())
    }
    counts = _survey(pieces, candidates, nulls, signs)
    vectors = [at for at in candidates if is_vector(pieces, at, bool(counts[at].brackets))]
    scalars = [at for at in candidates if at not in vectors and _is_numbers(cells, at, counts[at])]
    chosen = candidates
    if named is None:
        chosen = _by_default(cells, vectors, scalars)
        unused = [cells.titles[at] for at in candidates if at not in chosen and counts[at].given]
        if left_out := [*unused, *pieces.files.unused_keys]:
            warnings.append(
                f"{cells.name}: left out {names.listed(left_out)}; --features names the columns "
                "to use, and takes text as categories"
            )
    others = [at for at in chosen if at not in vectors and at not in scalars]
    categories = _categories(pieces, [at for at in others if _holds_strings(cells, at)], nulls)
    amounts = {at: signs.get(at) for at in chosen if at in texts and at in scalars}
    marks = _decimal_marks(pieces, amounts, counts, settings)

    def described(at: int) -> FeatureColumn:
        column = FeatureColumn(at, cells.titles[at])
        if at in categories:
            return replace(column, width=len(categories[at]), categories=categories[at])
        if at in vectors:
            width = pieces.find(partial(vector_width, at=at, nulls=nulls, what=column.what))
            return replace(column, width=width or 0, is_vector=True)
        return replace(column, currency=amounts[at], mark=marks[at]) if at in amounts else column

    return [described(at) for at in chosen]


def _survey(
    pieces: NodePieces,
    columns: Sequence[int],
    nulls: Sequence[str],
    signs: Mapping[int, str | None],
) -> dict[int, _Counts]:
    """Lists are most of a table's bytes, and all that matters of them is whether there are any."""
    cells, known = pieces.first, {}
    for at in columns:
        valid = len(cells) - cells.table.column(at).null_count
        if valid and pa.types.is_nested(cells.table.field(at).type):
            known[at] = _Counts(valid, valid)
    rest = {
        at: partial(_count, nulls=nulls, sign=signs.get(at)) for at in columns if at not in known
    }
    return known | pieces.ask(rest, add)


def _unnamed(cells: NodeCells, taken: Collection[int]) -> list[int]:
    return [
        at
        for at, title in enumerate(cells.titles)
        if at not in taken
        and not names.is_row_number(title)
        and names.stated_type(title) != "ignore"
    ]


def _named(cells: NodeCells, option: Sequence[str], taken: Collection[int]) -> list[int]:
    titles = cells.titles
    wanted = [
        name.strip()
        for given in option
        for name in ([given] if given in titles else given.split(","))
    ]
    if wanted == ["none"] and "none" not in titles:
        return []
    chosen = [names.choose(titles, name, "--features", cells.name) for name in wanted if name]
    for at in set(chosen) & set(taken):
        raise InputError(f"{cells.name}: {titles[at]!r} is the id, label or split, not a feature")
    return list(dict.fromkeys(chosen))


def _by_default(cells: NodeCells, vectors: Sequence[int], scalars: list[int]) -> list[int]:
    """A vector under one of the usual names, or else every column of numbers."""
    keys = {at: names.plain(names.property_name(cells.titles[at])) for at in vectors}
    vector = next((at for name in _VECTOR_NAMES for at in vectors if keys[at] == name), None)
    if vector is None:
        return scalars
    names.find(cells.titles, cells.titles[vector], cells.name)  # Refuses a repeated name.
    return [vector]


def _given(cells: NodeCells, at: int, nulls: Sequence[str]) -> pa.Array:
    return with_nulls(cells.column(at), nulls).drop_null()


def _holds_strings(cells: NodeCells, at: int) -> bool:
    kind = cells.table.field(at).type
    return is_string(kind.value_type if pa.types.is_dictionary(kind) else kind)


def _count(cells: NodeCells, at: int, nulls: Sequence[str], sign: str | None) -> _Counts:
    valid = len(cells) - cells.table.column(at).null_count
    strings = _given(cells, at, nulls)
    if not cells.is_text(at) or not len(strings):
        return _Counts(valid, len(strings))
    if has_brackets(cells, at):
        return _Counts(valid, len(strings), brackets=1)
    stated = numbers = len(strings)
    if not is_plain_decimals(strings):
        strings = without_currency(strings, sign)
        stated -= int(np.count_nonzero(matches(strings, MISSING)))
        numbers = int(np.count_nonzero(matches(strings, f"{NUMBER}|(?i:true|false)")))
    offsets = string_offsets(strings)
    text = np.frombuffer(strings.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]
    commas, points = (int((text == ord(mark)).any()) for mark in ",.")
    return _Counts(valid, len(strings), stated, numbers, 0, commas, points)


def _is_numbers(cells: NodeCells, at: int, counts: _Counts) -> bool:
    """Text that is mostly numbers counts, so that one bad cell is refused and not overlooked."""
    if not cells.is_text(at):
        return is_numeric(cells.table.field(at).type) and counts.valid > 0
    is_stated_text = names.stated_type(cells.titles[at]) in ("string", "char")
    return not is_stated_text and 2 * counts.numbers > counts.stated


def _categories(
    pieces: NodePieces, columns: Sequence[int], nulls: Sequence[str]
) -> dict[int, pa.Array]:
    """Each column's distinct values, in sorted order."""
    found = pieces.ask(dict.fromkeys(columns, partial(_distinct, nulls=nulls)), _more_categories)
    for at, values in found.items():
        if not 0 < len(values) <= MOST_CATEGORIES:
            count = f"at least {len(values):,}" if len(values) else "0"
            raise InputError(
                f"{pieces.first.name}: the feature {pieces.first.titles[at]!r} has {count} "
                f"distinct values, and a category needs from 1 to the limit of "
                f"{MOST_CATEGORIES:,}; group the rare ones, or leave it out"
            )
    return {at: values.sort() for at, values in found.items()}


def _distinct(cells: NodeCells, at: int, nulls: Sequence[str]) -> pa.Array:
    return _given(cells, at, nulls).unique()


def _more_categories(earlier: pa.Array, later: pa.Array) -> pa.Array:
    """Past the limit, the column is refused whatever else it holds."""
    if len(earlier) > MOST_CATEGORIES:
        return earlier
    return pa.concat_arrays([earlier, later]).unique()


def _decimal_marks(
    pieces: NodePieces,
    currencies: Mapping[int, str | None],
    counts: Mapping[int, _Counts],
    settings: LoadSettings,
) -> dict[int, Mark]:
    """The table's first rows decide. If they cannot, each column's first clear value does."""

    def top(cells: NodeCells, at: int) -> pa.Array:
        return with_nulls(cells.rows(0, SAMPLE_ROWS).column(at), settings.nulls)

    def first_clear_mark(cells: NodeCells, at: int) -> Mark | None:
        bare = without_currency(_given(cells, at, settings.nulls), currencies[at])
        return decimal_mark(without_accounting(bare))

    samples = [
        without_currency(pieces.head(partial(top, at=at), SAMPLE_ROWS), sign)
        for at, sign in currencies.items()
    ]
    mark = sampled_mark(pieces.first.first, samples, settings)
    marks = dict.fromkeys(currencies, mark)
    for at in marks if mark not in ("point", "comma") else ():
        if counts[at].commas or (mark == "unknown" and counts[at].points):
            marks[at] = pieces.find(partial(first_clear_mark, at=at)) or mark
    return marks
