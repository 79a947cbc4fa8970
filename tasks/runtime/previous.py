"""The ranking that a new one replaces in an output folder, and each vertex's rank in it.

The folder keeps that list too, so that writing the same ranking again keeps the comparison.
Lists are read in pieces, so no more than a million of their ids are held at once.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graphmill.storage.files import Location
from graphmill.storage.parquet import ParquetTable
from graphmill.storage.readers.buffers import one_string, string_offsets, to_numpy, whole

PREVIOUS_RANK = "previous_rank"
_ROWS_AT_ONCE = 1 << 20
_KEPT = ("rank", "id", "side", "score")


def previous_list(ranking: ParquetTable, file: Location) -> ParquetTable | None:
    """The list to compare `ranking` with, if it is about to be written to `file`."""
    present = ParquetTable((file,))
    if (found := _fingerprint_if_list(present)) != fingerprint(ranking):
        return present if found else None
    kept = ParquetTable((file.parent / f"previous_{file.name}",))
    return kept if PREVIOUS_RANK in present.schema.names and _fingerprint_if_list(kept) else None


def _fingerprint_if_list(table: ParquetTable) -> str | None:
    """A file that is missing, damaged or someone else's is no list."""
    with suppress(OSError, KeyError, TypeError, pa.ArrowException):
        kinds = [table.schema.field(name).type for name in ("rank", "score")]
        if kinds[0] == pa.int64() and pa.types.is_floating(kinds[1]):
            return fingerprint(table)
    return None


def fingerprint(ranking: ParquetTable) -> str:
    """Equal for lists of the same ids and scores, however their files were written."""
    ids, scores = hashlib.sha256(), hashlib.sha256()
    for batch in ranking.batches(columns=_kept(ranking)):
        keys = _keys(batch)
        start, stop = string_offsets(keys)[[0, -1]]
        ids.update(keys.buffers()[2][start:stop])
        scores.update(to_numpy(batch["score"]).tobytes())
    return ids.hexdigest() + scores.hexdigest()


def ranks_in(ranking: ParquetTable, rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """The rank that this list gives each of the rows' vertices, or null."""
    wanted, ranks = _keys(rows), np.zeros(len(rows), np.int64)
    for batch in ranking.batches(columns=_kept(ranking), size=_ROWS_AT_ONCE):
        places = pc.index_in(_keys(batch), wanted)
        ranks[to_numpy(places.drop_null())] = to_numpy(batch["rank"].filter(places.is_valid()))
    return pa.array(ranks, mask=ranks == 0)


def with_previous_ranks(
    ranking: ParquetTable, previous: ParquetTable
) -> tuple[pa.Schema, Iterator[pa.Table]]:
    column = pa.field(PREVIOUS_RANK, pa.int64())
    starts = range(0, len(ranking), _ROWS_AT_ONCE)
    pieces = (ranking.read(range(start, start + _ROWS_AT_ONCE)) for start in starts)
    tables = (rows.append_column(column, ranks_in(previous, rows)) for rows in pieces)
    return ranking.schema.append(column), tables


def write_previous(previous: ParquetTable, sink: IO[bytes]) -> None:
    names = _kept(previous)
    with pq.ParquetWriter(sink, pa.schema(map(previous.schema.field, names))) as writer:
        for batch in previous.batches(columns=names):
            writer.write_batch(batch.select(names))


def _kept(ranking: ParquetTable) -> list[str]:
    return [name for name in _KEPT if name in ranking.schema.names]


def _keys(rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """Ids are compared as text: one new name turns a whole column of integers into strings."""
    names = ["side", "id"] if "side" in rows.schema.names else ["id"]
    columns = [whole(rows[name]).cast(pa.string()) for name in names]
    # The separator also ends each key, so that keys can be hashed end to end.
    return pc.binary_join_element_wise(*columns, one_string(b"")[0], one_string(b"\0")[0])
