"""Settings of the load stage."""

import re
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from graphmill.configs.addresses import masked, plain_passwords
from graphmill.configs.base import StageSection, option
from graphmill.configs.times import Window, age, moment, show_moment, time_format

Format = Literal[
    "edgelist",
    "parquet",
    "mtx",
    "metis",
    "dimacs",
    "konect",
    "graphalytics",
    "lg",
    "graphml",
    "gml",
    "delta",
    "iceberg",
    "sql",
    "jsonl",
    "xlsx",
    "npz",
    "pajek",
    "ogb",
]
Duplicates = Literal["first", "sum", "min", "count"]
# None stands for any run of blanks.
DELIMITERS = {
    "ctrl-a": "\x01",
    "tab": "\t",
    "semicolon": ";",
    "pipe": "|",
    "comma": ",",
    "space": None,
}
_TIME = "str | float | date | timedelta | None"


class LoadSettings(StageSection):
    """Read a graph, and optionally a table of its vertices."""

    graph: str | None = option(
        None,
        "A file, a glob, a folder of edge files, a folder with edges.parquet and nodes.parquet, "
        "a Delta or Iceberg table, or a database's URL.",
        flag="",
        path=True,
    )
    nodes: str | None = option(
        None,
        "A table of vertices: id, and any of label, split and features.",
        metavar="FILE",
        path=True,
        accepts="object",
    )
    directed: bool | None = option(
        None,
        "Whether edges have a direction. By default what the format states, else undirected.",
        flag="--directed/--undirected",
    )
    format: Format | None = option(None, "The graph's format. By default its content decides.")
    query: str | None = option(
        None, "The query that gives the edges, if GRAPH is a database's URL.", metavar="SQL"
    )
    nodes_query: str | None = option(
        None,
        "The query that gives the node table, from the database of --nodes or GRAPH.",
        metavar="SQL",
    )
    sheet: str | None = option(
        None, "The workbook's sheet of edges. By default 'edges', or the only one.", metavar="NAME"
    )
    nodes_sheet: str | None = option(
        None,
        "The sheet of the workbook of --nodes. By default 'nodes' or 'vertices', or the only one.",
        metavar="NAME",
    )
    src: str | None = option(
        None, "The column of sources: a name, or a number from 1.", metavar="COL"
    )
    dst: str | None = option(
        None, "The column of targets: a name, or a number from 1.", metavar="COL"
    )
    weight: str | None = option(
        None, "The column of weights: a name, a number from 1, or 'none'.", metavar="COL"
    )
    bipartite: bool = option(False, "Sources and targets are separate id spaces.")
    duplicates: Duplicates | None = option(
        None,
        "What a repeated edge weighs: its first weight (the default), their sum, the smallest, "
        "or how often it occurs.",
    )
    time: str | None = option(
        None,
        "The column of times: a name, a number from 1, or the key of the Hive folders.",
        metavar="COL",
    )
    time_format: str | None = option(
        None,
        "How times are written: seconds, milliseconds, microseconds, nanoseconds or days since "
        "1970, excel, or a strptime pattern such as %d/%m/%Y. Needed only where they could be "
        "read in two ways.",
        metavar="F",
    )
    since: str | None = option(
        None,
        "Leave out earlier edges: a date, a time, or an age such as 30d.",
        metavar="T",
        accepts=_TIME,
    )
    until: str | None = option(
        None,
        "Leave out edges of this moment and later; also 'now' or 'today'.",
        metavar="T",
        accepts=_TIME,
    )
    max_age: str | None = option(
        None,
        "Fail if the newest edge is older than this, such as 36h.",
        metavar="AGE",
        accepts="str | timedelta | None",
        hashed=False,
    )
    partition_key: str | None = option(
        None,
        "The Hive key whose folders are skipped outside the window, or 'none'. By default the "
        "time column's name, date, dt, ds, day or year.",
        metavar="KEY",
    )
    missing_ends: Literal["refuse", "drop"] | None = option(
        None, "What to do with a row whose source or target is null. By default it is refused."
    )
    null_values: list[str] | None = option(
        None,
        "Further spellings of null, separated by commas. \\N always is one, and NA, NaN and NULL "
        "are among numbers.",
        metavar="A,B",
    )
    header: bool | None = option(
        None,
        "Whether an edge list starts with column names. By default its content decides.",
        flag="--header/--no-header",
    )
    delimiter: Literal["comma", "tab", "semicolon", "pipe", "space", "ctrl-a"] | str | None = (
        option(
            None,
            "What separates an edge list's columns: comma, tab, semicolon, pipe, space, ctrl-a, or "
            "the characters themselves. By default its content decides.",
            metavar="SEP",
        )
    )
    comments: bool | None = option(
        None,
        "Whether lines that start with # or % are comments. Needed only where one could be data.",
        flag="--comments/--no-comments",
    )
    decimal: Literal["point", "comma"] | None = option(
        None, "The decimal mark of numbers in text. Needed only where 1,234 could be either."
    )
    encoding: str | None = option(
        None,
        "The encoding of text files, such as shift_jis. By default UTF-8, UTF-16 or cp1252.",
        metavar="NAME",
    )
    id_column: str | None = option(None, "The node table's column of ids.", metavar="COL")
    label_column: str | None = option(None, "The node table's column of labels.", metavar="COL")
    default_label: str | None = option(
        None,
        "The label of every row of a node table that has no label column, such as a list of ids.",
        metavar="LABEL",
    )
    features: list[str] | None = option(
        None,
        "The node table's feature columns, separated by commas, or 'none'. By default the list "
        "column 'features', else every other numeric column. Text columns are categories.",
        metavar="COL,COL…",
    )
    missing_features: Literal["refuse", "zero"] = option(
        "refuse", "What to do when a vertex or a cell has no value in a node table with features."
    )

    @property
    def graph_name(self) -> str:
        """GRAPH as messages and the report show it: without a password."""
        return masked(self.graph or "")

    @property
    def has_plain_password(self) -> bool:
        return any(plain_passwords(address or "") for address in (self.graph, self.nodes))

    @property
    def wants_weights(self) -> bool:
        """Whether to read the weights that a format holds."""
        return (self.weight or "").lower() != "none" and self.duplicates != "count"

    @property
    def nulls(self) -> tuple[str, ...]:
        """The spellings that are null in every column."""
        given = (word.strip() for words in self.null_values or () for word in words.split(","))
        return ("\\N", *filter(None, given))

    @property
    def window(self) -> Window:
        now = datetime.now(UTC).replace(microsecond=0)
        ends = self.since, self.until
        return Window(*(moment(end, now, self.time_format) if end else None for end in ends))

    def fixed_window(self) -> dict[str, str]:
        """`since` and `until` as they stand now, so that they no longer move with the clock."""
        return {name: end.isoformat() for name, end in vars(self.window).items() if end}

    @field_validator("since", "until", "max_age", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        """Python's own dates and ages are welcome too."""
        if hasattr(value, "total_seconds"):
            return f"{value.total_seconds():f}s"
        return value.isoformat() if hasattr(value, "isoformat") else value

    @field_validator("since", "until")
    @classmethod
    def _is_a_moment(cls, text: str | None) -> str | None:
        if text is not None:
            moment(text, datetime.now(UTC))
        return text

    @field_validator("delimiter")
    @classmethod
    def _is_a_delimiter(cls, text: str | None) -> str | None:
        """A delimiter that has a name goes by it, so that both spellings give one key."""
        if text is None or text.lower() in DELIMITERS:
            return text and text.lower()
        if re.fullmatch(r"(\\(t|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))+", text):
            text = text.encode().decode("unicode_escape")
        if re.search(r'^[a-zA-Z0-9]*$|["\r\n\0\ud800-\udfff]', text):
            raise ValueError(
                f"the delimiter {text!r} is none of {', '.join(DELIMITERS)}, and no separator "
                "such as '::' or '\\x1f'"
            )
        names = {mark or " ": name for name, mark in DELIMITERS.items()} | {"^A": "ctrl-a"}
        return names.get(text, text)

    @field_validator("time_format")
    @classmethod
    def _is_a_time_format(cls, text: str | None) -> str | None:
        return None if text is None else time_format(text)

    @field_validator("max_age")
    @classmethod
    def _is_an_age(cls, text: str | None) -> str | None:
        if text is not None:
            age(text)
        return text

    @model_validator(mode="after")
    def _window_has_times(self) -> Self:
        for name in ("since", "until", "max_age", "partition_key", "time_format"):
            if self.time is None and getattr(self, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} needs the edges' times: give --time")
        since, until = self.window.since, self.window.until
        if since and until and since >= until:
            raise ValueError(
                f"the window is empty: since is {show_moment(since)}, and until is "
                f"{show_moment(until)}; an age counts back from now"
            )
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bipartite and self.directed:
            raise ValueError("a bipartite graph is undirected: leave out --directed")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(f"unknown encoding {self.encoding!r}") from None
        return self
