"""From the files that load's key names to the files that it reads.

They differ for a Delta or Iceberg table. The key names its version, and load reads the version's
live data files, each under a checksum of its own, so that a new version parses only new files.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.configs.addresses import masked
from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.extras import import_extra
from graphmill.storage.faults import reading
from graphmill.storage.files import stamp
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.listing import QUERY_RESULT, is_web
from graphmill.storage.readers.table_formats import table_format
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.parquet import parquet_table
from graphmill.storage.readers.tables.source import TableSource
from graphmill.storage.sources import Source, copy_into
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.load.listing import LEFT_OUT

if TYPE_CHECKING:
    from graphmill.storage.readers.tables.snapshot import Snapshot


@dataclass(frozen=True, kw_only=True)
class TableFile(Source):
    """A file whose rows are those of `table`: a live data file, or a query's result."""

    table: TableSource = field(repr=False)


def resolve_sources(context: Context) -> tuple[Context, dict[str, int]]:
    """The context with the files to read, and by role the version of each table among them."""
    settings, sources, versions = context.settings.load, dict(context.sources), {}
    if settings.has_plain_password:
        context.warn(
            "the password in the database's URL is kept in run records and your shell's history; "
            "write ${VARIABLE} or ${secret:BLOCK} in its place"
        )
    if left_out := [source.file.name for source in sources.get(LEFT_OUT, ())]:
        context.warn(f"not read, since the export's manifest omits them: {names.listed(left_out)}")
    for role in ("edges", "nodes"):
        resolved: list[Source] = []
        for source in sources.get(role, ()):
            if table_format(source.url):
                snapshot = _open_snapshot(source)
                versions[role] = snapshot.version
                resolved += _live_files(
                    _within(snapshot, settings) if role == "edges" else snapshot
                )
            elif source.file.name == QUERY_RESULT:
                resolved.append(_query_result(source, settings, role))
            else:
                resolved.append(source)
        sources[role] = resolved
    return replace(context, sources=sources), versions


def input_file(context: Context, source: Source) -> InputFile:
    if isinstance(source, TableFile):
        return InputFile(source.url, source.file, source.size or 0, None, table=source.table)
    # A file is opened several times and sought in, which many web servers do not allow.
    near = copy_into(context.store, source) if is_web(source.file.url) else source
    return InputFile.at(source.url, near.file)


def for_workers(context: Context, source: Source) -> Source:
    """Workers that cannot reach a table get a copy of each file's live rows, in the store."""
    if not isinstance(source, TableFile):
        return context.for_workers(source)
    if context.cluster.reaches(source.file):
        return source
    table = source.table
    copy = context.store.root / "inputs" / source.checksum / "live-rows.parquet"
    if not copy.exists():
        with copy.replacing() as sink, pq.ParquetWriter(sink, table.schema) as writer:
            for batch in table.batches(range(len(table.names))):
                writer.write(pa.table([*batch.columns.values()], table.names).cast(table.schema))
    copied = parquet_table(InputFile.at(source.url, copy))
    return replace(source, table=replace(copied, format=table.format))


def _open_snapshot(source: Source) -> Snapshot:
    if table_format(source.url) == "delta":
        from graphmill.storage.readers.tables.delta import open_delta

        return open_delta(source.file)
    import_extra("pyiceberg", "iceberg", source.file.parent.parent.url, "an Iceberg table")
    from graphmill.storage.readers.tables.iceberg import open_iceberg

    return open_iceberg(source.file)


def _within(snapshot: Snapshot, settings: LoadSettings) -> Snapshot:
    if settings.time is None or (settings.partition_key or "").casefold() == "none":
        return snapshot
    # A column that is not there is refused later, as for any table.
    with suppress(InputError):
        column = names.choose(snapshot.names, settings.time, "--time", snapshot.name)
        snapshot = snapshot.within(column, settings.window)
    if not snapshot.fragments:
        raise InputError(f"{snapshot.name}: holds no edge {settings.window}")
    return snapshot


def _live_files(snapshot: Snapshot) -> Iterator[TableFile]:
    for file in snapshot.fragments:
        with reading(file.name):
            info = file.location.info()
        if info["size"] < file.size:
            raise InputError(
                f"{file.name}: is truncated: it has {info['size']:,} bytes, and the "
                f"{snapshot.format.title()} table promises {file.size:,}"
            )
        table = snapshot.one_file(file)
        yield TableFile(
            file.name, file.location, file.size, file.identity, stamp(info), True, table=table
        )


def _query_result(source: Source, settings: LoadSettings, role: str) -> TableFile:
    """Messages name the query, not the file in the store."""
    name = f"{settings.graph_name}, --query"
    if role == "nodes":
        name = f"{masked(settings.nodes or settings.graph_name)}, --nodes-query"
    table = replace(parquet_table(InputFile.at(name, source.file)), format="sql")
    return TableFile(**vars(replace(source, url=name)), table=table)
