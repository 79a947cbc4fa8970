"""Listing matches into the `matches` table, in the user's ids."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.engines.stopping import on_stoppable_threads
from graphmill.storage.files import Location
from graphmill.tasks.stages.mine.mining import MiningRun
from graphmill.tasks.stages.mine.resident import MiningInput

PART_ROWS = 2_000_000
_MAX_PARTS = 4096
_ROW_SECONDS = 2e-7
_MANY_ROWS = 10**9


@dataclass(frozen=True)
class _Part:
    """One file of the table: a pattern's matches from one chunk of roots."""

    name: str
    listing: object  # whatever the input's `list_part` takes
    chunk: int
    chunks: int
    limit: int | None

    @property
    def checkpoint(self) -> str:
        return f"matches-{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}"


def write_matches(
    mining: MiningRun, listings: Mapping[str, object], counts: Mapping[str, int]
) -> dict[str, int]:
    """Write the table, and give each pattern's rows. Parts are checkpoints until all are done."""
    context, limit = mining.context, mining.context.settings.mine.limit
    wanted = {name: min(counts[name], limit or counts[name]) for name in listings}
    roots = len(mining.inputs.around) or mining.inputs.loaded.vertices
    parts = []
    for name, rows in wanted.items():
        # A limit cuts one search short, so the same matches come on any number of workers.
        cut = rows if rows < counts[name] else None
        chunks = 1 if cut else min(-(-rows // PART_ROWS), _MAX_PARTS, roots)
        parts += [_Part(name, listings[name], chunk, chunks, cut) for chunk in range(chunks)]
    total = sum(wanted.values())
    if total > _MANY_ROWS:
        context.note(f"listing {total:,} matches; --limit would bound them")

    folder, listed = context.checkpoints.folder, dict.fromkeys(listings, 0)
    pool = mining.pool(total * _ROW_SECONDS + context.seconds["kernel"])
    step = 1 if mining.inputs.gpu else pool.threads
    batches = [parts[start : start + step] for start in range(0, len(parts), step)]
    with context.timed("list"), context.progress("listing", total) as advance:
        for batch, written in pool.map(_write_parts, batches, mining.inputs, folder):
            for part, rows in zip(batch, written, strict=True):
                listed[part.name] += rows
            advance(sum(written))
    if listed != wanted:
        raise ArithmeticError(f"{listed} matches were listed, and {wanted} counted")
    for number, part in enumerate(parts):
        _link_into_draft(folder / part.checkpoint, context.draft.file("matches", number))
    if not parts:
        context.draft.write("matches", mining.inputs.match_schema().empty_table(), 0)
    return listed


def _write_parts(parts: list[_Part], inputs: MiningInput, folder: Location) -> list[int]:
    # Before the threads start, or each would read the graph.
    inputs.prepare()
    schema = inputs.match_schema()

    def write_part(thread: int) -> int:
        part = parts[thread]
        file = folder / part.checkpoint
        if file.exists():
            with file.open() as source:
                return int(pq.read_metadata(source).num_rows)
        with file.replacing() as sink, pq.ParquetWriter(sink, schema, compression="zstd") as writer:

            def write(columns: list[pa.Array]) -> None:
                names = pa.repeat(part.name, len(columns[0]))
                writer.write_table(pa.table([names, *columns], schema=schema))

            return inputs.list_part(part.listing, part.chunk, part.chunks, part.limit, write)

    return on_stoppable_threads(write_part, len(parts))


def _link_into_draft(kept: Location, file: Location) -> None:
    """Put a finished part in the draft, and leave it for any other run of the same key."""
    if file.is_local:
        os.makedirs(file.parent.url, exist_ok=True)
        try:
            os.link(kept.url, file.url)
        except OSError:
            file.replace_with(kept)
    else:
        file.filesystem.cp_file(kept.path, file.path)
