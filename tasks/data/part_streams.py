"""Reading a part's files a batch at a time, into the blocks of a rank that streams its parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import BlockingPlan
from graphmill.engines.gnn.labels import Labels
from graphmill.engines.gnn.parts import Floats, Indices
from graphmill.engines.gnn.streams import PartStream, Slab, slabs_of
from graphmill.storage.outputs import Output
from graphmill.storage.parquet import ParquetTable
from graphmill.storage.readers.buffers import to_numpy
from graphmill.tasks.cluster.resident import trim_heaps

if TYPE_CHECKING:
    from graphmill.engines.distributed.communicator import Communicator
    from graphmill.engines.gnn.blocks import BlockedParts
    from graphmill.engines.gnn.ops import Ops


def has_cut(parts: Output) -> bool:
    """Whether the parts were built for `refresh`, so that their ranks must exchange rows."""
    return bool(parts.metrics["approximation"] == "refresh")


def part_table(parts: Output, name: str, part: int) -> ParquetTable:
    return ParquetTable((parts.parts(name)[part],))


def owned_vertices(parts: Output, part: int) -> Indices:
    batches = part_table(parts, "rows", part).batches(columns=["index"])
    return np.concatenate([np.empty(0, np.int32), *(to_numpy(each["index"]) for each in batches)])


def stream_part(parts: Output, part: int) -> PartStream:
    vertices, width = owned_vertices(parts, part), parts.metrics["width"]
    tables = [part_table(parts, name, part) for name in ("rows", "extra")]
    rows = sum(map(len, tables))

    def inputs(size: int) -> Iterator[Floats]:
        # Rows of no width have no column in the file.
        for table in tables if width else ():
            for batch in table.batches(columns=["inputs"], size=size):
                yield to_numpy(batch["inputs"].flatten()).reshape(len(batch), width)

    def slabs(name: str, column: str, columns: int, size: int) -> Iterator[Slab]:
        names = "row", column, "weight"
        for batch in part_table(parts, name, part).batches(columns=names, size=size):
            row, far_ends, weights = (to_numpy(batch[each]) for each in names)
            yield from slabs_of(row, far_ends, weights, columns, size)

    operator = partial(slabs, "operator", "column", rows)
    cut = partial(slabs, "sources", "index", parts.metrics["vertices"]) if has_cut(parts) else None
    return PartStream(part, vertices, rows, inputs, operator, cut)


@dataclass(frozen=True)
class Streaming:
    """How a rank streams its parts. It needs no torch until `open` is called."""

    parts: Output
    architecture: Architecture
    plan: BlockingPlan
    spill_dir: str | None

    @contextmanager
    def open(
        self,
        numbers: Iterable[int],
        labels: Mapping[int, Labels] | None,
        comm: Communicator,
        ops: Ops,
    ) -> Iterator[BlockedParts]:
        from graphmill.engines.gnn.blocks import BlockedParts
        from graphmill.engines.gnn.spill import Spill

        streams = [stream_part(self.parts, number) for number in numbers]
        with closing(Spill(self.plan.keep_bytes, self.spill_dir)) as spill:
            blocked = BlockedParts(streams, labels, self.architecture, self.plan, spill, comm, ops)
            trim_heaps()
            yield blocked
