"""What both ways of building the parts are given."""

from dataclasses import dataclass

import numpy as np

from graphmill.engines.gnn.approximations import ApproximationOptions
from graphmill.engines.gnn.parts import Indices
from graphmill.storage.outputs import Draft, Output
from graphmill.storage.readers.buffers import to_numpy
from graphmill.tasks.data.features.matrix import Features

# A task takes several parts, since hundreds of small tasks would cost more than their work.
_TASKS_PER_WORKER = 8


@dataclass(frozen=True)
class ApproximationJob:
    features: Features
    partition: Output
    options: ApproximationOptions
    draft: Draft

    @property
    def parts(self) -> int:
        return int(self.partition.metrics["parts"])

    @property
    def width(self) -> int:
        return self.options.width(self.features.width)

    def groups(self, workers: int) -> list[range]:
        """The parts of each task."""
        size = -(-self.parts // (_TASKS_PER_WORKER * workers))
        return [range(at, min(at + size, self.parts)) for at in range(0, self.parts, size)]


def read_assignment(partition: Output) -> Indices:
    table = partition.table("parts")
    assignment, filled = np.empty(len(table), np.int32), 0
    for batch in table.batches(columns=["part"]):
        assignment[filled : filled + len(batch)] = to_numpy(batch["part"])
        filled += len(batch)
    return assignment
