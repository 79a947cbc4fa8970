"""What the driver gives a worker to score. It needs no torch."""

from dataclasses import dataclass

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.parts import Indices
from graphmill.storage.models import SavedModel
from graphmill.storage.outputs import Output


@dataclass(frozen=True)
class ScoringJob:
    model: SavedModel
    parts: Output
    row_vertices: Indices | None
    """For each row of the model's embedding table, its vertex in this graph, or -1."""
    gpu: bool
    threads: int

    @property
    def architecture(self) -> Architecture:
        description = self.model.description
        shape = description.model_dump(include={"model", "hidden", "layers", "embedding_dim"})
        classes = len(description.classes)
        return Architecture(inputs=self.parts.metrics["width"], classes=classes, **shape)
