"""What the driver gives a rank of the embedding model, and what comes back. Neither needs torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.distributed.traffic import Traffic
from graphmill.engines.gnn.records import TierCounts
from graphmill.engines.recommending.records import EmbeddingPlan, History
from graphmill.storage.files import Location
from graphmill.tasks.data.graph import StoredGraph


@dataclass(frozen=True)
class EmbeddingJob:
    plan: EmbeddingPlan
    graph: StoredGraph
    wire: Literal["fp32", "bf16"]
    gpu: bool
    # Whether to cut the plan's cache down to the GPU's free memory, which only the rank knows.
    fit_to_gpu: bool
    threads: int
    keeps_validated: bool
    tables: Location
    checkpoints: Location

    def shard(self, name: Literal["validated", "final"], rank: int) -> Location:
        """Where a rank writes its rows: before the held-out edges are trained on, and after."""
        return self.tables / f"{name}-{rank}"


@dataclass(frozen=True)
class EmbeddingReport:
    history: History
    traffic: dict[str, Traffic]
    # How many of the rank's rows were read 0, 1, 2 … times.
    heat: NDArray[np.intp]
    counts: TierCounts
    fast_bytes: int
    resumed_from: int
    damaged_checkpoints: list[str]
