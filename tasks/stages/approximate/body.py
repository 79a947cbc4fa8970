"""Build the parts on the workers, in two passes: owned rows, then extra rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from graphmill.engines.gnn.approximations import ApproximationOptions, PartBuilder
from graphmill.engines.gnn.parts import Floats, Indices, RowSource
from graphmill.engines.graph import Graph
from graphmill.storage.outputs import Draft, Output
from graphmill.tasks.data import part_files
from graphmill.tasks.data.features.matrix import Features, prepare_features
from graphmill.tasks.data.footprints import require_graph_fits
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime import findings
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.stage import Result

# Below this many values read and added, starting workers takes longer than the work.
_SMALL = 300_000_000
_SHOWN_PARTS = 32


@dataclass(frozen=True)
class _ApproximationJob:
    features: Features
    partition: Output
    options: ApproximationOptions
    draft: Draft

    @property
    def width(self) -> int:
        return self.features.source().width * (2 if self.options.model == "sage" else 1)

    def builder(self, part: int) -> PartBuilder:
        return PartBuilder(*_structure(self.features.loaded, self.partition), part, self.options)


def run(context: Context) -> Result:
    require_graph_fits(context, "approximate")
    settings, loaded = context.settings, context.graph
    chosen, partition = settings.approximate, context.inputs["partition"]
    with context.timed("prepare"):
        features = prepare_features(context)
    options = ApproximationOptions(
        context.plan.features.model,
        chosen.approximation,
        getattr(chosen, "extra_share", chosen.overlap),
        settings.seed,
    )
    job = _ApproximationJob(features, partition, options, context.draft)
    parts, vertices = partition.metrics["parts"], loaded.vertices
    work = (job.width + 32) * (2 * loaded.edges + 4 * parts * vertices)
    pool = context.cluster.pool(small=work < _SMALL or parts == 1)
    sizes = {}
    with context.timed("kernel"), context.progress("Building parts", 2 * parts) as advance:
        try:
            for _ in pool.map(_build_owned, range(parts), job):
                advance(1)
            for part, size in pool.map(_build_boundary, range(parts), job):
                sizes[part] = size
                advance(1)
        finally:
            _release()
        pool.on_each(_release)
    rows = vertices + sum(extra for _, extra, _ in sizes.values())
    metrics = {
        "approximation": chosen.approximation,
        "rows_ratio": rows / vertices,
        "rows": rows,
        "vertices": vertices,
        "parts": parts,
        "features": features.source().width,
        "width": job.width,
    }
    table = findings.Table(
        f"Rows of each part under {chosen.approximation}",
        ["part", "owned rows", "extra rows", "operator entries"],
        [[part, *sizes[part]] for part in range(min(parts, _SHOWN_PARTS))],
        f"{rows / vertices:.2f} rows are stored for each vertex.",
        headline=False,
    )
    return Result(metrics, [table])


@lru_cache(maxsize=1)
def _structure(loaded: StoredGraph, partition: Output) -> tuple[Graph, Indices]:
    assignment = partition.read("parts", ["part"])["part"].to_numpy()
    return loaded.csr(undirected=True), assignment


def _release() -> None:
    """A training rank must not inherit the whole graph."""
    _structure.cache_clear()


def _build_owned(part: int, job: _ApproximationJob) -> None:
    builder = job.builder(part)
    inputs = builder.owned_rows(job.features.source())
    part_files.write_owned(job.draft, part, builder.owned, inputs)


def _build_boundary(part: int, job: _ApproximationJob) -> tuple[int, int, int]:
    def others() -> Iterator[tuple[Indices, Floats]]:
        for other in range(job.partition.metrics["parts"]):
            if other != part:
                yield from part_files.row_blocks(job.draft.file("rows", other), "inputs", "index")

    builder = job.builder(part)
    boundary = builder.boundary(job.features.source(), RowSource(job.width, others))
    part_files.write_boundary(job.draft, part, boundary)
    return len(builder.owned), len(boundary.inputs), boundary.operator.nnz
