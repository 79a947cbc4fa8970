"""The partition stage: which part each vertex trains in."""

from graphmill.tasks.stage import GRAPH, Stage

STAGE = Stage(
    name="partition",
    summary="Split the vertices into balanced parts with few edges between them.",
    version=1,
    reads=lambda _: {"load": (*GRAPH, "labels")},
    also_hashed=lambda request: {"seed": request.settings.seed},
    flags=("load",),
    per_vertex={"parts": ()},
    exported=("parts",),
)
