"""What the driver gives a worker to score. It needs no torch."""

from dataclasses import dataclass

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.parts import Indices
from graphmill.storage.models import SavedModel
from graphmill.storage.outputs import Output
from graphmill.tasks.data.part_streams import Streaming
from graphmill.tasks.data.score_files import ScoreFiles


@dataclass(frozen=True)
class ScoringJob:
    model: SavedModel
    parts: Output
    row_vertices: Indices | None
    """For each row of the model's embedding table, its vertex in this graph, or -1."""
    gpu: bool
    threads: int
    architecture: Architecture
    scores: ScoreFiles
    streaming: Streaming | None
    """None if a worker holds a part whole."""
    numbers: range = range(0)
    """The parts to score."""
