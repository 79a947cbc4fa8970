"""The check of GraphSAGE as `rank` trains it: on sampled neighbourhoods, with class weights."""

import numpy as np
import torch

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.labels import Labels, balanced_weights, stratified_splits
from graphmill.engines.gnn.ops import CpuOps, Ops
from graphmill.engines.gnn.training import Trainer, TrainingPlan
from graphmill.engines.ranking.neighbourhoods import build_part, mean_operator
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu.comparison import compare, sample_graph


def check() -> None:
    graph, owned, layers = sample_graph(False, 200), np.arange(0, 200, 2, dtype=np.int32), 3
    features = np.random.default_rng(0).standard_normal((graph.vertices, 4), np.float32)
    part = build_part(0, owned, mean_operator(graph, 4), features, layers)
    classes = (features[owned, 0] > 0.5).astype(np.int32)
    labels = Labels(classes, stratified_splits(classes, 0))
    # Devices draw dropout's random numbers differently.
    plan = TrainingPlan(
        Architecture("sage", 2 * features.shape[1], 2, 8, layers),
        epochs=4,
        dropout=0,
        class_weights=balanced_weights(labels, 2),
        positive=1,
    )

    def losses(ops: Ops) -> list[float]:
        trainer = Trainer(plan, [part], {0: labels}, Communicator(None, ops.device), ops)
        trainer.fit()
        return [epoch.loss for epoch in trainer.progress.history]

    device = torch.device("cpu" if devices.emulated() else "cuda:0")
    compare("losses", losses(Ops(device)), losses(CpuOps()), 1e-3)
