"""Parquet straight into data frames: cuDF's on a GPU, or pandas' in tests.

Ids are decoded and hashed where the frame lives, and only the distinct ones come to the host.
"""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.storage.frame_renumbering import series_to_arrow
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.model import Edges, Piece
from graphmill.storage.readers.tables.edges import EdgeConverter, TablePiece
from graphmill.storage.readers.tables.parquet import RowGroups
from graphmill.storage.readers.tables.source import row_place


def on_frames(piece: Piece, library: str) -> Piece:
    """The same piece read by `library`, if it is local Parquet of types that frames hold well."""
    if not (isinstance(piece, TablePiece) and isinstance(groups := piece.fragment, RowGroups)):
        return piece
    converter = piece.converter
    chosen = {role: at for role, at in vars(converter.columns).items() if at is not None}
    if (
        all(_is_plain(groups.schema.types[at], role) for role, at in chosen.items())
        and not (converter.drop_missing or converter.direction)
        # Frames read INT96 as nanoseconds, which overflow.
        and not (groups.has_int96 and "time" in chosen)
        # For a remote file, cuDF fills a buffer of the whole file's size for each piece.
        and groups.source.location.is_local
        # cuDF would expand a name such as `[draft].parquet` as a pattern.
        and not glob.has_magic(groups.source.location.url)
    ):
        return _FramePiece(groups, converter, library)
    return piece


def _is_plain(kind: pa.DataType, role: str) -> bool:
    if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string()):
        return True
    return role not in ("src", "dst") and (
        kind in (pa.float32(), pa.float64()) or pa.types.is_timestamp(kind)
    )


@dataclass(frozen=True)
class _FramePiece:
    groups: RowGroups
    converter: EdgeConverter
    library: str

    def __call__(self, threads: int) -> Iterator[Edges]:
        try:
            edges = self._read()
        except (InputError, RuntimeError, ValueError, OSError):
            # If the file is at fault, Arrow's reader names the row and the cause.
            for _ in TablePiece(self.groups, self.converter)(threads):
                pass
            raise
        yield edges

    def _read(self) -> Edges:
        groups, converter = self.groups, self.converter
        columns = converter.columns.named(groups.schema.names)
        frame = import_module(self.library).read_parquet(
            groups.source.location.url,
            columns=list(dict.fromkeys(columns.values())),
            row_groups=list(groups.groups),
            use_pandas_metadata=False,
            dataset_kwargs={"partitioning": None},
        )
        entries, place = len(frame), row_place(groups.source.name, groups.first_row)
        time = series_to_arrow(frame[columns["time"]]) if "time" in columns else None
        rows = converter.time_filter.apply(time, entries, place)
        if rows.rows is not None:
            frame = frame.take(rows.rows)
        weight = None
        if "weight" in columns:
            weight = converter.weights.read(series_to_arrow(frame[columns["weight"]]), rows.place)
        src, dst = self._coded(0, frame[columns["src"]]), self._coded(1, frame[columns["dst"]])
        return Edges(src, dst, weight, rows.place, entries, rows.span, rows.time)

    def _coded(self, end: int, column: Any) -> pa.Array:
        frames, name = import_module(self.library), self.groups.source.name
        if not len(column):
            return to_arrow(np.empty(0, np.int64))
        if column.isna().any():
            raise InputError(f"{name}: an id is empty")
        codes, distinct = column.factorize()
        return pa.DictionaryArray.from_arrays(
            series_to_arrow(frames.Series(codes.astype(np.int32))),
            self.converter.end(end, series_to_arrow(frames.Series(distinct)), lambda _: name),
            safe=False,
        )
