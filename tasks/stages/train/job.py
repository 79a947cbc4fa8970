"""What the driver gives a rank, and what comes back. Neither needs torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.train import TrainSettings
from graphmill.engines.distributed.traffic import Traffic
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.labels import Labels
from graphmill.engines.gnn.parts import Floats
from graphmill.engines.gnn.records import PartScores, Progress, TierCounts
from graphmill.storage.files import Location
from graphmill.storage.outputs import Draft, Output
from graphmill.tasks.data.graph import StoredGraph


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    seed: int
    loaded: StoredGraph
    parts: Output
    labels: dict[int, Labels]
    """For the owned vertices of each of this rank's parts."""
    classes: int
    class_weights: Floats | None
    positive: int | None
    gpu: bool
    threads: int
    draft: Draft
    checkpoints: Location

    @property
    def architecture(self) -> Architecture:
        shape = self.settings.model_dump(include={"model", "hidden", "layers", "embedding_dim"})
        return Architecture(inputs=self.parts.metrics["width"], classes=self.classes, **shape)


@dataclass(frozen=True)
class TableReport:
    heat: NDArray[np.intp]
    """How many of the rank's rows are read 0, 1, 2 … times a step."""
    counts: TierCounts
    fast_bytes: int


@dataclass(frozen=True)
class RankReport:
    progress: Progress
    traffic: dict[str, Traffic]
    weights: dict[str, Floats]
    scores: list[PartScores]
    data_bytes: int
    resumed_from: int
    damaged_checkpoints: list[str]
    table: TableReport | None
