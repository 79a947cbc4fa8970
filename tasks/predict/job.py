"""What the driver gives a worker to score. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from graphmill.engines.gnn.parts import Floats, Indices
from graphmill.storage.models import SavedModel
from graphmill.storage.outputs import Output


@dataclass(frozen=True)
class Job:
    model: SavedModel
    parts: Output
    row_vertices: Indices | None
    """For each row of the model's embedding table, its vertex in this graph, or -1."""
    gpu: bool
    threads: int


def score_parts(numbers: Sequence[int], job: Job) -> list[tuple[Indices, Floats]]:
    """Only the worker imports torch."""
    from graphmill.tasks.predict.scoring import score

    return score(numbers, job)
