"""Scale the features, and build the parts from the whole graph or from ranges of it."""

from graphmill.engines.gnn.approximations import ApproximationOptions
from graphmill.tasks.data.features.matrix import prepare_features
from graphmill.tasks.runtime import findings
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.approximate import divided, whole
from graphmill.tasks.stages.approximate.job import ApproximationJob
from graphmill.tasks.stages.approximate.needs import (
    DRIVER_VERTEX_BYTES,
    require_parts_fit,
    whole_need,
)

_SHOWN_PARTS = 32


def run(context: Context) -> Result:
    settings, vertices = context.settings, context.graph.vertices
    what = f"approximate: a graph of {vertices:,} vertices"
    need = DRIVER_VERTEX_BYTES * vertices
    context.cluster.require_memory(what, need, "load fewer vertices", driver=True)
    # The room is measured now, before the features' buffers count against it.
    context.cluster.room()
    chosen = settings.approximate
    with context.timed("prepare"):
        features = prepare_features(context)
    options = ApproximationOptions(
        context.plan.features.model, chosen.approximation, chosen.overlap, settings.seed
    )
    job = ApproximationJob(features, context.inputs["partition"], options, context.draft)
    with context.timed("kernel"):
        here = context.cluster.is_local and whole.is_small(context.graph, job)
        if context.must_divide("building the parts", whole_need(context, job), driver=here):
            require_parts_fit(context, job)
            sizes = divided.build(context, job)
        else:
            sizes = whole.build(context, job)
    rows = vertices + sum(size.extra for size in sizes)
    metrics = {
        "approximation": chosen.approximation,
        "rows_ratio": rows / vertices,
        "rows": rows,
        "vertices": vertices,
        "parts": job.parts,
        "features": features.width,
        "width": job.width,
    }
    table = findings.Table(
        f"Rows of each part under {chosen.approximation}",
        ["part", "owned rows", "extra rows", "operator entries"],
        [[part, *size] for part, size in enumerate(sizes[:_SHOWN_PARTS])],
        f"{rows / vertices:.2f} rows are stored for each vertex.",
        headline=False,
    )
    return Result(metrics, [table])
