"""Work out a delimited table's layout from its first lines: delimiter, title, header and width."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from graphmill.configs.errors import InputError
from graphmill.configs.load import DELIMITERS
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.text.rows import Dialect, Row, filled
from graphmill.storage.readers.values import is_integer, is_number, show

_SAMPLE_LINES = 300
_TITLE_LINES = 20

IsHeader = Callable[[list[str]], bool]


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
        return 0 if above is None else above.last_line + 1

    def with_header(self) -> "Layout":
        """The same table, with its first row taken as the header."""
        return replace(self, header=self.rows[0], rows=self.rows[1:])

    def column(self, at: int) -> list[str]:
        return [row.cells[at] for row in self.rows if at < len(row.cells) and row.cells[at]]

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
    or_another: bool = False,
    header: bool | None = None,
    comments: bool | None = None,
) -> Layout:
    """`is_header` recognises a row of column names. The rest are the user's options.

    With `or_another`, the delimiter is only tried first.
    """
    marks = "" if comments is False else "#%"
    lines = _sample(text, marks)
    if not lines and marks and not comments:
        lines = [(at, line) for at, line in _sample(text, "") if re.match(r"[#%][^\s#%]", line)]
    given = DELIMITERS.get(delimiter, delimiter) if delimiter else None
    candidates = [given] if delimiter and not or_another else _candidates(lines, given)
    splits = [_split(lines, candidate) for candidate in candidates]
    dialect, rows = max(splits, key=lambda split: _score(split[0], split[1], is_header))
    rows = [replace(row, cells=cells) for row in rows if (cells := filled(row.cells))]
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


def _candidates(lines: list[tuple[int, str]], preferred: str | None) -> list[str | None]:
    """The delimiters that occur in the sample, in the order that settles a tie."""
    marks = [preferred, *DELIMITERS.values()] if preferred else list(DELIMITERS.values())
    found = [mark for mark in marks if mark is None or any(mark in line for _, line in lines)]
    # Ids hold "::" too, so it must be on every line.
    return [*found, "::"] if lines and all("::" in line for _, line in lines) else found


def _split(lines: list[tuple[int, str]], delimiter: str | None) -> tuple[Dialect, list[Row]]:
    dialect = Dialect(delimiter, 0)
    dictionary = re.compile(r"(\S+\s+\S+)\s\{(|'.*)\}\s*")
    if delimiter is None and lines and all(dictionary.fullmatch(line) for _, line in lines):
        weighted = any("'weight':" in line for _, line in lines)
        dialect = Dialect(None, 3 if weighted else 2, dictionaries=True)
    return dialect, dialect.rows(lines)


def _score(dialect: Dialect, rows: list[Row], is_header: IsHeader) -> tuple[float, ...]:
    """How well a delimiter splits the sample. Earlier items weigh more."""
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
    # Between blanks an empty cell vanishes, so a header that fits every row outweighs the rest.
    headed = (named and split > 0.5) + (named and even == 1)
    return (1, not padding, headed, round(split * 2), numeric, decimals, even, named)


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
        return replace(layout, header=replace(header, cells=["", *header.cells]))
    return layout
