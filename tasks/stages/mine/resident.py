"""What a process keeps between pieces of work: the ranked graph, and kernels bound to it."""

import gc
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cpu.support import SupportCounter
from graphmill.engines.mining.job import MiningJob, chunk_roots
from graphmill.engines.mining.listing import list_matches
from graphmill.engines.mining.ordering import Adjacency, rank_by_degree
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.prepared import kept_arrays

if TYPE_CHECKING:
    from graphmill.engines.mining.cuda.runners import DeviceGraph

# Kernels have working buffers, and a scheduler's worker may run several tasks at once.
in_use = threading.Lock()


@dataclass(frozen=True)
class MiningInput:
    """The graph to mine, and where. Cheap to send to a worker."""

    loaded: StoredGraph
    labelled: bool
    gpu: bool
    directed: bool = False  # whether the job reads the arcs' directions
    around: tuple[int, ...] = ()
    threads: int = 1  # those that prepare the graph, if no earlier process has

    def prepare(self) -> None:
        """Fill a worker's cache. It returns nothing, so the graph is not sent back."""
        ranked(self)

    def release(self) -> None:
        release()

    def label_codes(self) -> NDArray[np.int32] | None:
        return read_labels(self.loaded).codes if self.labelled else None

    def counter(self, job: MiningJob, threads: int) -> PatternCounter:
        return _counter(self, job, threads)

    def match_schema(self) -> pa.Schema:
        lists = zip(("vertices", "sides"), self.loaded.ids().schema.types, strict=False)
        columns = [(name, pa.list_(kind)) for name, kind in lists]
        return pa.schema([("pattern", pa.string()), *columns])

    def list_part(
        self,
        listing: Any,
        chunk: int,
        chunks: int,
        limit: int | None,
        write: Callable[[list[pa.Array]], None],
    ) -> int:
        """Pass `write` a chunk's matches, as the columns after `pattern`, and give their number."""
        graph, ids = ranked(self), self.loaded.ids()
        return list_matches(
            listing,
            graph,
            chunk_roots(graph.vertices, len(self.around) or None, chunk, chunks),
            lambda block: write(id_lists(ids, block)),
            limit=limit,
            device=on_device(self) if self.gpu else None,
        )


def id_lists(ids: pa.Table, block: NDArray[Any]) -> list[pa.Array]:
    """Rows of vertices as lists of the user's ids, and of their sides if the graph has any."""
    starts = pa.array(np.arange(0, block.size + 1, block.shape[1], dtype=np.int32))
    columns = ids.take(block.ravel()).columns
    return [pa.ListArray.from_arrays(starts, column.combine_chunks()) for column in columns]


@dataclass(frozen=True)
class Labels:
    """The distinct labels in order, as stored and as text, and each vertex's place among them."""

    values: pa.Array
    names: list[str]
    codes: NDArray[np.int32]


@held
def read_labels(loaded: StoredGraph) -> Labels:
    import pyarrow.compute as pc

    column = loaded.read("labels", ["label"])["label"]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    values = column.unique().drop_null().sort()
    codes = pc.index_in(column, values).fill_null(-1).to_numpy()
    return Labels(values, values.cast(pa.string()).to_pylist(), codes)


def ranked(inputs: MiningInput) -> RankedGraph:
    """Work on either device shares it."""
    return _ranked(replace(inputs, gpu=False))


@held
def _ranked(inputs: MiningInput) -> RankedGraph:
    loaded, labels, threads = inputs.loaded, inputs.label_codes(), inputs.threads

    def by_degree() -> list[NDArray[Any]]:
        order, csr = rank_by_degree(
            loaded.csr(undirected=True, threads=threads), inputs.around, threads
        )
        return [order, *csr]

    order, *csr = by_degree() if inputs.around else kept_arrays(loaded, "ranked", by_degree)
    arrows = loaded.csr(threads=threads) if inputs.directed and loaded.directed else None
    return RankedGraph.of_rows(order, Adjacency(*csr), labels, arrows, inputs.around)


@held
def as_loaded(loaded: StoredGraph) -> Graph:
    return loaded.csr()


@held
def on_device(inputs: MiningInput) -> "DeviceGraph":
    return upload(ranked(inputs))


def upload(graph: RankedGraph) -> "DeviceGraph":
    from graphmill.engines.cuda import open_device
    from graphmill.engines.mining.cuda.runners import DeviceGraph

    return DeviceGraph(open_device(), graph)


@held
def _counter(inputs: MiningInput, job: MiningJob, threads: int) -> PatternCounter:
    device = on_device(inputs) if inputs.gpu else None
    return PatternCounter(job, ranked(inputs), threads=threads, device=device)


@held
def support_counters(inputs: MiningInput, threads: int) -> list[SupportCounter]:
    return [SupportCounter(ranked(inputs)) for _ in range(threads)]


def release_device() -> None:
    """Empty the GPU after a failure, whose traceback holds arrays until it is collected."""
    _counter.cache_clear()
    on_device.cache_clear()
    gc.collect()


def release() -> None:
    """Give the memory back, for the stages that follow."""
    for cached in (_counter, support_counters, on_device, _ranked, as_loaded, read_labels):
        cached.cache_clear()
