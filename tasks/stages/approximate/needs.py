"""The memory that building the parts takes."""

import numpy as np

from graphmill.tasks.data.degrees import total_degrees
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.approximate.job import ApproximationJob, read_assignment

# The driver's degrees, costs and parts while it cuts the ranges.
DRIVER_VERTEX_BYTES = 16


def whole_need(context: Context, job: ApproximationJob) -> int:
    """The peak of a worker that holds the graph: while it reads it, or once it has the rows too."""
    graph = context.graph
    reading = (42 if graph.directed else 16) * graph.edges + 16 * graph.vertices
    if job.options.approximation == "none":
        reading += 2 * graph.edges
    holding = 8 * graph.edges + (48 + 4 * job.width) * graph.vertices
    arcs = 2 * graph.edges // job.parts
    return max(reading, holding + part_need(context, job, job.parts, arcs))


def part_need(context: Context, job: ApproximationJob, parts: int, arcs: int) -> int:
    """What the approximation holds of a part with so many arcs, beyond a slice."""
    vertices, options = context.graph.vertices, job.options
    owned = vertices // parts
    if options.approximation == "sample":
        rows = min(vertices, int((1 + options.overlap) * owned))
        return 9 * vertices + 20 * arcs * rows // max(owned, 1) + (60 + 12 * job.width) * rows
    if options.approximation not in ("halo", "summary"):
        return 0
    halo = min(vertices - owned, int(arcs * job.partition.metrics["edge_cut"]))
    if options.approximation == "halo":
        return 5 * vertices + 16 * halo
    centroids = min(halo, int(options.overlap * owned))
    return 5 * vertices + (70 + 8 * min(job.width, 32)) * halo + 4 * job.width * centroids


def require_parts_fit(context: Context, job: ApproximationJob) -> None:
    """Refuse a divided graph whose largest part is too much for its approximation."""
    graph, name = context.graph, job.options.approximation
    if not part_need(context, job, job.parts, 0):
        return
    by_part = np.zeros(job.parts, np.int64)
    np.add.at(by_part, read_assignment(job.partition), total_degrees(graph))
    arcs, room = int(by_part.max()), context.cluster.room()
    advice = "use --approximation ghost or refresh, which never hold a part"
    for times in (2**power for power in range(1, 13)):
        if part_need(context, job, times * job.parts, arcs // times) <= room:
            advice = f"try --parts {times * job.parts}, or {advice}"
            break
    need = part_need(context, job, job.parts, arcs)
    what = f"approximate: the largest of {job.parts:,} parts under {name}"
    context.cluster.require_memory(what, need, advice)
