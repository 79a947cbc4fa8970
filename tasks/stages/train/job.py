"""What the driver gives a rank, and what comes back. Neither needs torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.train import TrainSettings
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.labels import Labels
from graphmill.engines.gnn.parts import Floats
from graphmill.engines.gnn.records import Flow, Progress, TierCounts
from graphmill.engines.gnn.scores import PartScores
from graphmill.storage.files import Location
from graphmill.storage.outputs import Draft, Output
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.runtime.context import Context

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    seed: int
    loaded: Output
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
    flows: dict[str, Flow]
    weights: dict[str, Floats]
    scores: list[PartScores]
    data_bytes: int
    resumed_from: int
    damaged_checkpoints: list[str]
    table: TableReport | None


def as_member(member: "Member", job: TrainingJob) -> Any:
    """A gang's work. Only the worker imports the rank's module, and so torch."""
    from graphmill.tasks.stages.train.rank import run_rank

    return run_rank(job, member.tell, member if member.ranks > 1 else None)


def torch_pool(context: Context, small: bool) -> tuple[Pool, bool]:
    """Where a network runs, and whether that is on GPUs."""
    gpu = context.cluster.on_gpu("train", context.listener)
    pool = context.cluster.pool(small=small, gpu=gpu, torch=True)
    if gpu and not all(pool.on_each(_torch_has_gpu)):
        if context.settings.cluster.device == "gpu":
            raise InputError("--device gpu: this PyTorch cannot use the GPU; install a CUDA build")
        context.listener.warn("this PyTorch cannot use the GPU, so the model runs on the CPU")
        gpu = False
    return pool, gpu


def _torch_has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
