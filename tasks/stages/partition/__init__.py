"""The partition stage: which part each vertex trains in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.stage import GRAPH, Stage

if TYPE_CHECKING:
    from graphmill.tasks.runtime.context import Request


def _also_hashed(request: Request) -> dict[str, Any]:
    """The seed, what else decides the training vertices, and a method that memory has forced."""
    from graphmill.tasks.stages.partition.method import choose_method

    labels, graph = request.plan.labels, request.graph
    decides = labels and "labels" in graph.tables and labels.changes_split(graph)
    hashed = {"seed": request.settings.seed} | (vars(labels) if decides else {})
    method, obstacle = choose_method(request)
    return hashed | ({"method": method} if obstacle else {})


STAGE = Stage(
    name="partition",
    summary="Split the vertices into balanced parts with few edges between them.",
    settings="graphmill.configs.partition:PartitionSettings",
    body="graphmill.tasks.stages.partition.body:run",
    reads=lambda plan: {"load": (*GRAPH, "labels") if plan.labels else GRAPH},
    after=("traverse",),
    opt_in=False,
    uses_model=True,
    also_hashed=_also_hashed,
    form=("parts", "method"),
    report="graphmill.tasks.stages.partition.report:sections",
    per_vertex=("parts",),
    exported=("parts",),
)
