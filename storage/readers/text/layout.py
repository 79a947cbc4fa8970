"""Work out a delimited table's layout from its first lines: delimiter, title, header and width."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.text.rows import Dialect, filled
from graphmill.storage.readers.values import Mark, decimal_mark, is_integer, is_number, show

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": None}

_SAMPLE_LINES = 300
_TITLE_LINES = 20

IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """`header` is set when the content leaves no doubt. `rows` are a sample of what follows it."""

    text: TextFile
    dialect: Dialect
    header: Row | None
    rows: list[Row]
    title: list[Row]

    @property
    def first_line(self) -> int:
        """The line at which reading starts."""
        above = self.header or (self.title[-1] if self.title else None)
        return 0 if above is None else above.line + 1

    def with_header(self) -> "Layout":
        """The same table, with its first row taken as the header."""
        return replace(self, header=self.rows[0], rows=self.rows[1:])

    def column(self, at: int) -> list[str]:
        return [row.cells[at] for row in self.rows if at < len(row.cells) and row.cells[at]]

    def decimal_mark(self, columns: list[int]) -> Mark:
        """What the sample tells of these columns."""
        cells = [cell for at in columns for cell in self.column(at) if not is_integer(cell)]
        if self.dialect.delimiter != ";" and not any("," in cell for cell in cells):
            return "likely point"
        return decimal_mark(pa.array(cells, pa.string())) or "unknown"

    def warnings(self) -> list[str]:
        """Of lines that were skipped as a title, and could have been data."""
        lines = self.text.head.lines
        return [
            f"{self.text.place(row.line)}: skipped {show(lines[row.line])} as a title"
            for row in self.title
            if self.header is None or len(row.cells) == self.dialect.width
        ]


def sniff(
    text: TextFile,
    is_header: IsHeader,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    comments: bool | None = None,
) -> Layout:
    """`is_header` recognises a row of column names. The rest are the user's options."""
    marks = "" if comments is False else "#%"
    lines = _sample(text, marks)
    if not lines and marks and not comments:
        lines = [(at, line) for at, line in _sample(text, "") if re.match(r"[#%][^\s#%]", line)]
    names = [delimiter] if delimiter else list(DELIMITERS)
    splits = [_split(lines, DELIMITERS[name]) for name in names]
    dialect, rows = max(splits, key=lambda split: _score(split[0], split[1], is_header))
    rows = [Row(row.line, cells) for row in rows if (cells := filled(row.cells))]
    if not rows:
        if not text.head.whole:
            raise InputError(f"{text.name}: no data in its first {len(text.head.lines):,} lines")
        return Layout(text, dialect, None, [], [])
    width = _commonest([len(row.cells) for row in rows])
    top = None if header is False else _named_header(rows, width, is_header)
    if top is None and header is not False:
        top = _worded_header(rows, width)
    if top is not None:
        layout = Layout(text, dialect, rows[top], rows[top + 1 :], rows[:top])
    else:
        titles = 0 if header is False else _count_titles(rows, width)
        layout = Layout(text, dialect, None, rows[titles:], rows[:titles])
        if header:
            layout = layout.with_header()
    if layout.header is not None:
        layout = _name_row_numbers(layout)
        width = len(layout.header.cells) if layout.header else width
    elif dialect.delimiter is not None:
        width = max(width, len(layout.rows[0].cells))
    integers = all(is_integer(row.cells[0]) for row in layout.rows[1:] or layout.rows)
    dialect = replace(
        dialect,
        width=width,
        comments=marks,
        ids=None if comments else "integers" if integers else "names",
        short_rows=dialect.delimiter is not None,
    )
    return replace(layout, dialect=dialect)


def _sample(text: TextFile, marks: str) -> list[tuple[int, str]]:
    sample: list[tuple[int, str]] = []
    size = 0
    for at, line in enumerate(text.head.lines):
        if (bare := line.strip()) and bare[0] not in marks:
            sample.append((at, line))
            size += len(line)
            if len(sample) == _SAMPLE_LINES or (size > 50_000 and len(sample) > _TITLE_LINES):
                break
    return sample


def _split(lines: list[tuple[int, str]], delimiter: str | None) -> tuple[Dialect, list[Row]]:
    dialect = Dialect(delimiter, 0)
    if delimiter is not None:
        reader = csv.reader([line for _, line in lines], delimiter=delimiter, skipinitialspace=True)
        # A row may span lines, and is known by its last.
        rows = [Row(lines[reader.line_num - 1][0], [c.strip() for c in cells]) for cells in reader]
        return dialect, rows
    dictionary = re.compile(r"(\S+\s+\S+)\s\{(|'.*)\}\s*")
    if lines and all(dictionary.fullmatch(line) for _, line in lines):
        weight = ["1"] if any("'weight':" in line for _, line in lines) else []
        rows = [Row(at, line.split()[:2] + weight) for at, line in lines]
        return replace(dialect, dictionaries=True), rows
    return dialect, [Row(at, dialect.cells(line)) for at, line in lines]


def _score(dialect: Dialect, rows: list[Row], is_header: IsHeader) -> tuple[float, ...]:
    """Of equals `max` keeps the first, so the order of DELIMITERS settles a tie."""
    widths = [len(row.cells) for row in rows]
    if not rows or max(widths) < 2:
        return (0,)
    named = any(len(row.cells) > 1 and is_header(row.cells) for row in rows[:_TITLE_LINES])
    width = _commonest(widths)
    split = sum(found > 1 for found in widths) / len(rows)
    # Blanks beside another delimiter only pad it.
    padding = dialect.delimiter is None and any(c[-1:] in (",", ";", "|") for c in rows[-1].cells)
    numeric = all(is_number(cell) for cell in rows[-1].cells[:2])
    decimals = dialect.delimiter is None and all(
        re.fullmatch(r"[^,]+ [^,]+ -?\d+(,\d+)?", " ".join(row.cells)) for row in rows
    )
    even = widths.count(width) / len(rows) if width > 1 else 0
    return (1, not padding, named and split > 0.5, round(split * 2), numeric, decimals, even, named)


def _commonest(widths: list[int]) -> int:
    """Of equally common widths the first, unless that is a lone cell, as titles are."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width > 1))


def _named_header(rows: list[Row], width: int, is_header: IsHeader) -> int | None:
    """A row of known names, unless what stands above it is data."""
    found = None
    for at, row in enumerate(rows[:_TITLE_LINES]):
        if not is_header(row.cells):
            full = len(row.cells) == width and all(row.cells)
            if is_number(row.cells[0]) or (full and (found is not None or _recurs(row, rows))):
                break
        elif len(row.cells) == width:
            return at if at == 0 or not _recurs(row, rows) else None
        else:
            found = at  # It may yet be a title, such as "Payments from A to B".
    return found


def _worded_header(rows: list[Row], width: int) -> int | None:
    """A row of words, right above a column that holds nothing but numbers."""
    for at in range(min(_TITLE_LINES, len(rows) - 1)):
        cells, below = rows[at].cells, rows[at + 1 :]
        if is_number(cells[0]) or (len(cells) == width and _recurs(rows[at], rows)):
            break
        if len(cells) == width and not any(map(is_number, cells)):
            columns = ([row.cells[c] for row in below if row.cells[c:]] for c in range(width))
            if any(any(column) and all(map(is_number, filter(None, column))) for column in columns):
                return at
    return None


def _mostly_numbers(rows: list[Row], at: int) -> bool:
    return 2 * sum(at < len(row.cells) and is_number(row.cells[at]) for row in rows) > len(rows)


def _recurs(row: Row, rows: list[Row]) -> bool:
    """Whether a row shares a word with another, as edges do and headers do not."""
    words = {cell for cell in row.cells if cell and not is_number(cell)}
    return any(not words.isdisjoint(other.cells) for other in rows if other.cells != row.cells)


def _count_titles(rows: list[Row], width: int) -> int:
    """Lines of words above a table of numbers that has no header."""
    for at, row in enumerate(rows[:_TITLE_LINES]):
        if is_number(row.cells[0]):
            return at if _mostly_numbers(rows[at:], 0) else 0
        if len(row.cells) == width:
            return int(at == 1 and rows[0].cells[0].startswith("sep="))
    return 0


def _name_row_numbers(layout: Layout) -> Layout:
    """R's write.table starts each row with its number, and gives that column no name."""
    header, rows = layout.header, layout.rows
    if header is None or not rows or not layout.text.head.lines[rows[0].line].startswith('"1"'):
        return layout
    if all(len(row.cells) == len(header.cells) + 1 for row in rows):
        return replace(layout, header=Row(header.line, ["", *header.cells]))
    return layout
