"""Columns that Hive folders hold, as `partitionBy("split")` moves one into `split=train/`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from graphmill.storage.readers.buffers import string_array, to_arrow
from graphmill.storage.readers.partitions import hive_keys
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.source import Batch, Fragment, TableSource

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_columns(table: TableSource) -> dict[str, str]:
    """The keys and values of the folders above a table, unless it has such a column itself."""
    own = {names.plain(name) for name in table.names}
    keys = hive_keys(table.name).items()
    return {k: "" if value == _NULL else value for k, value in keys if names.plain(k) not in own}


def with_folder_columns(table: TableSource, wanted: Collection[str | None]) -> TableSource:
    """The table with those of its folders' keys that are wanted, as columns of text at the end."""
    keys = {names.plain(name) for name in wanted if name}
    found = {key: value for key, value in folder_columns(table).items() if names.plain(key) in keys}
    if not found:
        return table
    constants = dict(enumerate(found.values(), len(table.names)))
    return replace(
        table,
        schema=pa.schema([*table.schema, *(pa.field(key, pa.string()) for key in found)]),
        fragments=[_WithConstants(fragment, constants) for fragment in table.fragments],
        constants=constants,
    )


@dataclass(frozen=True)
class _WithConstants(Fragment):
    fragment: Fragment
    constants: dict[int, str]

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        own = [at for at in columns if at not in self.constants]
        for batch in self.fragment.batches(own or [0]):
            zeros = to_arrow(np.zeros(len(batch), np.int32))
            cells = {at: string_array([value]).take(zeros) for at, value in self.constants.items()}
            yield Batch({at: (batch.columns | cells)[at] for at in columns}, batch.place)
