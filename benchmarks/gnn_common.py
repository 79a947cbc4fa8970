"""Training at engine level, in one process, for the training benchmarks and tests."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch.distributed as dist

from graphmill.engines.distributed.communicator import CPU, Communicator, new_group
from graphmill.engines.distributed.errors import PeerLost
from graphmill.engines.gnn.blocks import BlockedParts
from graphmill.engines.gnn.checkpoints import CheckpointStore
from graphmill.engines.gnn.footprint import PartSize, plan_blocking
from graphmill.engines.gnn.inference import infer
from graphmill.engines.gnn.labels import SPLITS, UNUSED, Labels
from graphmill.engines.gnn.layerwise import infer_blocks
from graphmill.engines.gnn.ops import DTYPES, CpuOps, Ops, Precision
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.records import Epoch
from graphmill.engines.gnn.spill import Spill
from graphmill.engines.gnn.streams import PartStream
from graphmill.engines.gnn.training import Trainer, TrainingPlan
from graphmill.engines.graph import Graph

T = TypeVar("T")

_AMPLE_ROOM = 8 << 30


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
        records = (each for trainer in self.trainers for each in trainer.comm.traffic.values())
        return sum(each.sent_bytes for each in records if each.collective == collective)


def read_dataset(folder: Path) -> Dataset:
    """`edges.parquet` and `nodes.parquet`, with ids 0 … n-1 and whole numbers for labels."""
    import pyarrow.parquet as pq

    nodes = pq.read_table(folder / "nodes.parquet").sort_by("id")
    edges = pq.read_table(folder / "edges.parquet")
    graph = Graph.from_edges(len(nodes), edges["src"].to_numpy(), edges["dst"].to_numpy())
    features = nodes["features"].combine_chunks().flatten().to_numpy().reshape(len(nodes), -1)
    splits = [SPLITS.index(name) if name else UNUSED for name in nodes["split"].to_pylist()]
    labels = Labels(
        nodes["label"].fill_null(-1).to_numpy().astype(np.int32), np.array(splits, np.int8)
    )
    return Dataset(graph, features.astype(np.float32), labels)


def on_ranks(
    ranks: int, work: Callable[[Communicator], T], precision: Precision = "fp32"
) -> list[T]:
    """Run `work` on threads that Gloo joins over the loopback interface."""
    if ranks == 1:
        return [work(Communicator(dtype=DTYPES[precision]))]
    store = dist.HashStore()

    def run(rank: int) -> T:
        group = new_group(store, rank, ranks, "127.0.0.1", CPU, 300)
        with Communicator(group, dtype=DTYPES[precision]) as comm:
            result = work(comm)
            comm.all_gather([0])  # No rank may close the group while another still uses it.
            return result

    with ThreadPoolExecutor(ranks) as pool:
        futures = [pool.submit(run, rank) for rank in range(ranks)]
    for error in (future.exception() for future in futures):
        if error and not isinstance(error, PeerLost):
            raise error
    return [future.result() for future in futures]


def fit(
    plan: TrainingPlan,
    parts: Sequence[Part],
    labels: Labels,
    *,
    ranks: int = 1,
    wire: Precision = "fp32",
    ops: Ops | None = None,
    store: CheckpointStore | None = None,
    on_epoch: Callable[[Epoch], None] = lambda _: None,
    refresh: bool = False,
    room: int | None = None,
) -> Fitted:
    """With a `room` in bytes the parts are streamed. Those of `refresh` always go in blocks."""
    shape, vertices, ops = plan.architecture, len(labels.classes), ops or CpuOps()
    probabilities = np.full((vertices, shape.classes), np.nan, np.float32)
    sizes = [PartSize(len(part.vertices), len(part.inputs)) for part in parts]

    def work(comm: Communicator) -> Trainer:
        mine, blocked = parts[comm.rank :: ranks], None
        given = {part.number: labels[part.vertices] for part in mine}
        with ExitStack() as opened:
            if refresh or room:
                by_rank = [sizes[rank::ranks] for rank in range(ranks)]
                blocking = plan_blocking(shape, by_rank, vertices, room or _AMPLE_ROOM)
                spill = opened.enter_context(closing(Spill(blocking.keep_bytes)))
                streams = [PartStream.of(part, refresh=refresh) for part in mine]
                blocked = BlockedParts(streams, given, shape, blocking, spill, comm, ops)
            trainer = Trainer(plan, blocked or mine, given, comm, ops, store)
            trainer.fit(on_epoch)
            network, table = trainer.network, trainer.table
            for output in (
                infer_blocks(network, blocked) if blocked else infer(network, mine, table)
            ):
                probabilities[output.scores.vertices] = output.scores.probabilities
        return trainer

    return Fitted(on_ranks(ranks, work, wire), probabilities)
