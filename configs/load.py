"""Settings of the load stage."""

from typing import Literal, Self

from pydantic import model_validator

from graphmill.configs.base import StageSection, option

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
]
Duplicates = Literal["first", "sum", "min", "count"]


class LoadSettings(StageSection):
    """Read a graph, and optionally a table of its vertices."""

    graph: str | None = option(
        None,
        "A file, a glob, a folder of edge files, or a folder with edges.parquet and nodes.parquet.",
        flag="",
        path=True,
    )
    nodes: str | None = option(
        None,
        "A table of vertices: id, and any of label, split and features.",
        metavar="FILE",
        path=True,
    )
    directed: bool | None = option(
        None,
        "Whether edges have a direction. By default what the format states, else undirected.",
        flag="--directed/--undirected",
    )
    format: Format | None = option(None, "The graph's format. By default its content decides.")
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
    header: bool | None = option(
        None,
        "Whether an edge list starts with column names. By default its content decides.",
        flag="--header/--no-header",
    )
    delimiter: Literal["comma", "tab", "semicolon", "pipe", "space"] | None = option(
        None, "What separates an edge list's columns. By default its content decides."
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
    features: list[str] | None = option(
        None,
        "The node table's feature columns, separated by commas, or 'none'. By default the list "
        "column 'features', else every other numeric column.",
        metavar="COL,COL…",
    )
    missing_features: Literal["refuse", "zero"] = option(
        "refuse", "What to do when a vertex or a cell has no value in a node table with features."
    )

    @property
    def wants_weights(self) -> bool:
        """Whether to read the weights that a format holds."""
        return (self.weight or "").lower() != "none" and self.duplicates != "count"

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
