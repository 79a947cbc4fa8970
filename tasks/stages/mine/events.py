"""What a process keeps for patterns in time order: the events' lists, and kernels bound to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.mining.job import MiningJob, chunk_roots
from graphmill.engines.mining.temporal.counter import EventCounter
from graphmill.engines.mining.temporal.events import EventGraph, Rows
from graphmill.engines.mining.temporal.listing import Matches, list_timed_matches
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.stages.mine.resident import MiningInput, id_lists

_TIME = pa.timestamp("us", "UTC")


@dataclass(frozen=True, kw_only=True)
class EventInput(MiningInput):
    rows: frozenset[Rows]
    weights: bool

    def graph(self) -> EventGraph:
        return _event_graph(self)

    def prepare(self) -> None:
        self.graph()

    def release(self) -> None:
        super().release()
        _counter.cache_clear()
        _event_graph.cache_clear()

    def counter(self, job: MiningJob, threads: int) -> EventCounter:
        return _counter(self, job, threads)

    def match_schema(self) -> pa.Schema:
        timed = [("times", pa.list_(_TIME)), ("weights", pa.list_(pa.float64()))]
        return pa.schema([*super().match_schema(), *timed])

    def list_part(
        self,
        listing: Any,
        chunk: int,
        chunks: int,
        limit: int | None,
        write: Callable[[list[pa.Array]], None],
    ) -> int:
        graph, ids = self.graph(), self.loaded.ids()

        def write_block(block: Matches) -> None:
            weights = pa.nulls(len(block.times), pa.list_(pa.float64()))
            if block.weights is not None:
                weights = _lists(block.weights, pa.float64())
            write([*id_lists(ids, block.vertices), _lists(block.times, _TIME), weights])

        roots = chunk_roots(graph.vertices, len(self.around) or None, chunk, chunks)
        return list_timed_matches(listing, graph, roots, write_block, limit=limit)


def _lists(block: NDArray[Any], kind: pa.DataType) -> pa.Array:
    starts = pa.array(np.arange(0, block.size + 1, block.shape[1], dtype=np.int32))
    return pa.ListArray.from_arrays(starts, pa.array(block.ravel(), kind))


@held
def _event_graph(inputs: EventInput) -> EventGraph:
    events = inputs.loaded.events(weights=inputs.weights)
    return EventGraph(
        inputs.loaded.vertices,
        events.src,
        events.dst,
        events.time,
        inputs.rows,
        weight=events.weight,
        labels=inputs.label_codes(),
        around=inputs.around,
    )


@held
def _counter(inputs: EventInput, job: MiningJob, threads: int) -> EventCounter:
    return EventCounter(job, inputs.graph(), threads=threads)
