"""Reading load's events."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from graphmill.storage.outputs import open_parquet
from graphmill.tasks.data.graph import StoredGraph


def events_have_amounts(graph: StoredGraph) -> bool:
    if not graph.has_events:
        return False
    with open_parquet(graph.parts("events")[0]) as parquet:
        return "weight" in parquet.schema_arrow.names


def time_window(graph: StoredGraph) -> tuple[int, int]:
    """The times of the oldest event and of the newest."""
    batches = (times for (times,) in event_batches(graph, ["time"]) if len(times))
    extremes = [int(time) for times in batches for time in (times.min(), times.max())]
    return min(extremes, default=0), max(extremes, default=0)


def event_batches(graph: StoredGraph, columns: Sequence[str]) -> Iterator[Any]:
    for file in graph.parts("events"):
        with open_parquet(file) as parquet:
            for batch in parquet.iter_batches(1 << 20, columns=list(columns)):
                arrays = (batch[n].cast(pa.int64()) if n == "time" else batch[n] for n in columns)
                yield tuple(array.to_numpy() for array in arrays)
