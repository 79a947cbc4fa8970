"""Training at engine level, in one process, for the training benchmarks and tests."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist

from graphmill.engines.gnn.checkpoints import Shelf
from graphmill.engines.gnn.inference import infer
from graphmill.engines.gnn.labels import SPLITS, UNUSED, Labels
from graphmill.engines.gnn.ops import CpuOps, Ops, Precision
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.records import Epoch, PeerLost
from graphmill.engines.gnn.training import Plan, Trainer
from graphmill.engines.gnn.wire import Wire, connect
from graphmill.engines.graph import Graph

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    graph: Graph
    features: Floats
    labels: Labels

    @property
    def classes(self) -> int:
        return int(self.labels.classes.max()) + 1


@dataclass(frozen=True)
class Fitted:
    trainers: list[Trainer]
    probabilities: Floats

    @property
    def losses(self) -> list[float]:
        return [epoch.loss for epoch in self.trainers[0].progress.history]

    def sent(self, collective: str) -> int:
        flows = (flow for trainer in self.trainers for flow in trainer.wire.flows.values())
        return sum(flow.sent_bytes for flow in flows if flow.collective == collective)


def read_dataset(folder: Path) -> Dataset:
    """`edges.parquet` and `nodes.parquet`, with ids 0 … n-1 and whole numbers for labels."""
    import pyarrow.parquet as pq

    nodes = pq.read_table(folder / "nodes.parquet").sort_by("id")
    edges = pq.read_table(folder / "edges.parquet")
    graph = Graph.from_edges(len(nodes), edges["src"].to_numpy(), edges["dst"].to_numpy())
    features = nodes["features"].combine_chunks().flatten().to_numpy().reshape(len(nodes), -1)
    roles = [SPLITS.index(name) if name else UNUSED for name in nodes["split"].to_pylist()]
    labels = Labels(
        nodes["label"].fill_null(-1).to_numpy().astype(np.int32), np.array(roles, np.int8)
    )
    return Dataset(graph, features.astype(np.float32), labels)


def on_ranks(ranks: int, work: Callable[[Wire], T], precision: Precision = "fp32") -> list[T]:
    """Run `work` on threads that Gloo joins over the loopback interface."""
    if ranks == 1:
        return [work(Wire(None, precision))]
    store = dist.HashStore()

    def run(rank: int) -> T:
        wire = Wire(connect(store, rank, ranks, "127.0.0.1", torch.device("cpu"), 300), precision)
        try:
            result = work(wire)
            wire.gather([0], torch.device("cpu"))
            return result
        finally:
            wire.close()

    with ThreadPoolExecutor(ranks) as pool:
        futures = [pool.submit(run, rank) for rank in range(ranks)]
    for error in (future.exception() for future in futures):
        if error and not isinstance(error, PeerLost):
            raise error
    return [future.result() for future in futures]


def fit(
    plan: Plan,
    parts: Sequence[Part],
    labels: Labels,
    *,
    ranks: int = 1,
    wire: Precision = "fp32",
    ops: Ops | None = None,
    shelf: Shelf | None = None,
    on_epoch: Callable[[Epoch], None] = lambda _: None,
) -> Fitted:
    probabilities = np.full((len(labels.classes), plan.architecture.classes), np.nan, np.float32)

    def work(end: Wire) -> Trainer:
        mine = parts[end.rank :: ranks]
        given = {part.number: labels[part.vertices] for part in mine}
        trainer = Trainer(plan, mine, given, end, ops or CpuOps(), shelf)
        trainer.fit(on_epoch)
        for scored in infer(trainer.network, mine, trainer.table):
            probabilities[scored.vertices] = scored.probabilities
        return trainer

    return Fitted(on_ranks(ranks, work, wire), probabilities)
