"""Building the parts where each worker can hold the graph and a matrix of rows."""

import numpy as np

from graphmill.engines.gnn.approximations import ApproximationOptions
from graphmill.engines.gnn.building import PartitionedGraph
from graphmill.storage.outputs import Output
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.part_files import row_blocks
from graphmill.tasks.data.part_writer import PartSize, PartWriter
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.approximate.job import ApproximationJob, read_assignment

# Below this many values read and added, starting workers takes longer than the work.
_SMALL = 600_000_000


def is_small(graph: StoredGraph, job: ApproximationJob) -> bool:
    """Whether the driver builds the parts, unless there is a scheduler."""
    work: int = (job.width + 32) * (2 * graph.edges + 4 * graph.vertices)
    return work < _SMALL or job.parts == 1


def build(context: Context, job: ApproximationJob) -> list[PartSize]:
    """Owned rows first, since extra rows may be made of other parts' owned rows."""
    pool = context.cluster.pool(small=is_small(context.graph, job))
    passes = [_build_owned, _build_boundary] if job.options.needs_outside_rows else [_build_owned]
    sizes = np.zeros((job.parts, len(PartSize._fields)), np.int64)
    with context.progress("Building parts", len(passes) * job.parts) as advance:
        try:
            for build_parts in passes:
                for parts, found in pool.map(build_parts, job.groups(pool.workers), job):
                    sizes[parts] += found
                    advance(len(parts))
        finally:
            _release()
        pool.on_each(_release)
    return [PartSize(*row) for row in sizes.tolist()]


@held
def _resident(
    loaded: StoredGraph, partition: Output, options: ApproximationOptions, _draft: object
) -> PartitionedGraph:
    """The draft is in the key because the graph comes to hold this attempt's rows."""
    parts = partition.metrics["parts"]
    return PartitionedGraph(loaded.csr(undirected=True), read_assignment(partition), parts, options)


def _release() -> None:
    """A training rank must not inherit the whole graph."""
    _resident.cache_clear()


def _build_owned(parts: range, job: ApproximationJob) -> list[PartSize]:
    graph = _resident(job.features.loaded, job.partition, job.options, job.draft)
    if graph.features is None:
        graph.features = job.features.rows(range(len(graph.assignment)))
    sizes = []
    for part in parts:
        with PartWriter(job.draft, part, job.width, job.options) as writer:
            writer.open_owned()
            if not job.options.needs_outside_rows:
                writer.open_boundary(len(graph.owned[part]))
            graph.build_owned(part, writer)
        sizes.append(writer.size)
    return sizes


def _build_boundary(parts: range, job: ApproximationJob) -> list[PartSize]:
    graph = _resident(job.features.loaded, job.partition, job.options, job.draft)
    if graph.inputs is None:
        graph.features = None
        inputs = np.empty((len(graph.assignment), job.width), np.float32)
        for part in range(job.parts):
            for vertices, rows in row_blocks(job.draft.file("rows", part), "inputs", "index"):
                inputs[vertices] = rows
        graph.inputs = inputs
    sizes = []
    for part in parts:
        with PartWriter(job.draft, part, job.width, job.options) as writer:
            writer.open_boundary(len(graph.owned[part]))
            graph.build_boundary(part, writer)
        sizes.append(writer.size)
    return sizes
