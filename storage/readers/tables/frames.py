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
from graphmill.storage.readers.tables.parquet import RowGroups, row_place, weights
from graphmill.storage.readers.values import ids


def on_frames(piece: Piece, library: str) -> Piece:
    """The same piece read by `library`, if it is Parquet of the types that frames hold as Arrow."""
    # cuDF would expand a name such as `[draft].parquet` as a pattern.
    if (
        isinstance(piece, RowGroups)
        and piece.plain
        and not glob.has_magic(piece.source.location.url)
    ):
        return _FramePiece(piece, library)
    return piece


@dataclass(frozen=True)
class _FramePiece:
    groups: RowGroups
    library: str

    def __call__(self, threads: int) -> Iterator[Edges]:
        try:
            edges = self._read()
        except (InputError, RuntimeError, ValueError, OSError):
            # If the file is at fault, Arrow's reader names the row and the cause.
            for _ in self.groups(threads):
                pass
            raise
        yield edges

    def _read(self) -> Edges:
        groups, columns = self.groups, self.groups.columns
        frame = import_module(self.library).read_parquet(
            groups.source.location.url,
            columns=list(dict.fromkeys(columns.values())),
            row_groups=list(groups.groups),
            use_pandas_metadata=False,
            dataset_kwargs={"partitioning": None},
        )
        rows, place = len(frame), row_place(groups.source, groups.first_row)
        time = series_to_arrow(frame[columns["time"]]) if "time" in columns else None
        filtered = groups.time_filter.apply(time, rows, place)
        if filtered.rows is not None:
            frame = frame.take(filtered.rows)
        weight = None
        if "weight" in columns:
            weight = weights(series_to_arrow(frame[columns["weight"]]), filtered.place)
        src, dst = (self._coded(frame[columns[end]]) for end in ("src", "dst"))
        return Edges(src, dst, weight, filtered.place, rows, filtered.span)

    def _coded(self, column: Any) -> pa.Array:
        frames, name = import_module(self.library), self.groups.source.name
        if not len(column):
            return to_arrow(np.empty(0, np.int64))
        if column.isna().any():
            raise InputError(f"{name}: an id is empty")
        codes, distinct = column.factorize()
        return pa.DictionaryArray.from_arrays(
            series_to_arrow(frames.Series(codes.astype(np.int32))),
            ids(series_to_arrow(frames.Series(distinct)), "an id", lambda _: name),
            safe=False,
        )
