"""The traverse stage: ranks, distances, centralities and components."""

from graphmill.tasks.runtime.stage import GRAPH, Stage

STAGE = Stage(
    name="traverse",
    summary="Compute PageRank, distances, betweenness, components or core numbers.",
    version=3,
    reads=lambda _: {"load": (*GRAPH, "weighted")},
    also_hashed=lambda request: (
        {"seed": request.settings.seed} if request.settings.traverse.is_sampled else {}
    ),
    flags=("load",),
    per_vertex={"values": ()},
    exported=("values",),
)
