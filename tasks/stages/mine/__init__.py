"""The mine stage: pattern counts, matches and frequent subgraphs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.stage import GRAPH, GpuWork, Reads, Stage
from graphmill.tasks.stages.mine.offer import OFFER

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan


def _reads(plan: Plan) -> Reads:
    own = plan.settings.mine
    optional = {"labels": own.uses_labels, "events": own.uses_events}
    return {"load": (*GRAPH, *(table for table, is_read in optional.items() if is_read))}


def _also_hashed(request: Request) -> dict[str, Any]:
    is_random = request.options.estimate or request.options.significance
    return {"seed": request.settings.seed} if is_random else {}


STAGE = Stage(
    name="mine",
    summary="Count or list patterns, take a motif census, or find frequent subgraphs.",
    settings="graphmill.configs.mine:MineSettings",
    body="graphmill.tasks.stages.mine.body:run",
    version=2,
    reads=_reads,
    opt_in=False,
    also_hashed=_also_hashed,
    form=("enabled", "patterns", "per_vertex"),
    gpu_paths={
        f"mine {name}": GpuWork("cupy", f"graphmill.tasks.stages.mine.gpu_checks:{name}")
        for name in ("arrows", "bitmaps", "divided")
    },
    report="graphmill.tasks.stages.mine.report:sections",
    features=OFFER,
    per_vertex=("per_vertex",),
    exported=("counts", "estimates", "per_vertex", "matches", "frequent", "significance"),
)
