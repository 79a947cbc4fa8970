"""The check of the embedding model's training against the CPU's. `recommend` relies on it too."""

import torch

from graphmill.engines.distributed.communicator import CPU, Communicator
from graphmill.engines.recommending.interactions import hold_out, interactions
from graphmill.engines.recommending.records import EmbeddingPlan, History
from graphmill.engines.recommending.training import EmbeddingTrainer
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu.comparison import Mismatch, compare, sample_graph

# A few items that are nearly tied may change places.
_NDCG_TOLERANCE = 0.01


def check() -> None:
    graph = sample_graph(False, 300)
    matrix = interactions(graph.sources(), graph.targets, (graph.vertices,) * 2)
    # Half of the rows are in the slow tier.
    plan, holdout = EmbeddingPlan(16, 0.2, epochs=2, cache=0.5), hold_out(matrix, 0)

    def train(device: torch.device) -> History:
        trainer = EmbeddingTrainer(plan, matrix, holdout, Communicator(None, device))
        trainer.fit()
        return trainer.history

    actual, expected = train(CPU if devices.emulated() else torch.device("cuda:0")), train(CPU)
    compare("losses", actual.losses, expected.losses, 1e-3)
    if not abs(actual.ndcgs[-1] - expected.ndcgs[-1]) <= _NDCG_TOLERANCE:
        raise Mismatch(f"NDCG is {actual.ndcgs[-1]:.3f}, and {expected.ndcgs[-1]:.3f} on the CPU")
