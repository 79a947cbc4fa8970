"""What the driver gives a rank, and what comes back. Neither needs torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.train import TrainSettings
from graphmill.engines.distributed.traffic import Traffic
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.labels import Labels
from graphmill.engines.gnn.parts import Floats
from graphmill.engines.gnn.records import Progress, TierCounts
from graphmill.storage.files import Location
from graphmill.storage.outputs import Draft, Output
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.part_streams import Streaming
from graphmill.tasks.data.score_files import Counts, ScoreFiles


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    seed: int
    loaded: StoredGraph
    parts: Output
    labels: dict[int, Labels]
    """For the owned vertices of each of this rank's parts."""
    architecture: Architecture
    class_weights: Floats | None
    positive: int | None
    gpu: bool
    threads: int
    draft: Draft
    checkpoints: Location
    scores: ScoreFiles
    streaming: Streaming | None
    """None if the rank holds its parts whole."""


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
    score_counts: dict[int, Counts]
    data_bytes: int
    spilled_bytes: int
    resumed_from: int
    damaged_checkpoints: list[str]
    table: TableReport | None
