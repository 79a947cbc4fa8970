"""Training's speed and memory, at engine level, on a generated graph.

    python -m benchmarks.training [--case step share table] [--threads 1 2]

step   one training step beside PyG's GCNConv with a cached CSR matrix, from the same weights
share  a rank's data with 8 parts on 2 ranks, over the one-part run's
table  the peak memory of training an embedding table, with and without a small cache
"""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.gnn_common import Dataset, fit
from benchmarks.harness import Timing
from benchmarks.peaks import require_linux
from benchmarks.ratios import record
from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.approximations import ApproximationOptions
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.building import build_parts
from graphmill.engines.gnn.embeddings import EmbeddingOptions
from graphmill.engines.gnn.labels import TRAIN, Labels, stratified_splits
from graphmill.engines.gnn.network import named_views
from graphmill.engines.gnn.ops import CpuOps, Ops
from graphmill.engines.gnn.parts import Part
from graphmill.engines.gnn.training import Trainer, TrainingPlan
from graphmill.engines.graph import Graph
from graphmill.engines.partition import metis_parts, random_parts

MIB = 2**20
CPU = torch.device("cpu")


class StepSeconds(NamedTuple):
    ours: float
    pyg: float


def generate(vertices: int, edges: int, width: int, classes: int) -> Dataset:
    """Four edges in five stay within a class, whose members are scattered in memory."""
    rng = np.random.default_rng(0)
    kinds = (np.arange(vertices) % classes).astype(np.int32)
    src, dst = rng.integers(vertices, size=(2, edges))
    alike = (dst - dst % classes + kinds[src]) % vertices
    graph = Graph.from_edges(vertices, src, np.where(rng.random(edges) < 0.8, alike, dst))
    features = rng.standard_normal((vertices, width), np.float32)
    features += 0.1 * rng.standard_normal((classes, width), np.float32)[kinds]
    return Dataset(graph, features, Labels(kinds, stratified_splits(kinds, 0)))


def one_part(data: Dataset) -> list[Part]:
    assignment = np.zeros(data.graph.vertices, np.int32)
    return build_parts(data.graph, assignment, 1, data.features, ApproximationOptions())


def time_step(
    data: Dataset, plan: TrainingPlan, thread_counts: list[int], device: torch.device = CPU
) -> dict[int, StepSeconds]:
    """The best step at each thread count. Raises unless the losses without dropout equal PyG's."""
    from torch_geometric.nn import GCNConv
    from torch_geometric.utils import to_torch_csr_tensor

    warnings.filterwarnings("ignore", "Sparse")
    shape, graph, parts = plan.architecture, data.graph, one_part(data)
    edges = torch.from_numpy(np.stack([graph.sources(), graph.targets]).astype(np.int64))
    adjacency = to_torch_csr_tensor(edges.to(device), size=graph.vertices)
    x, y = torch.from_numpy(data.features), torch.from_numpy(data.labels.classes).long()
    chosen = torch.from_numpy(np.flatnonzero(data.labels.splits == TRAIN))
    x, y, chosen = x.to(device), y.to(device), chosen.to(device)
    first = GCNConv(shape.inputs, shape.hidden, cached=True).to(device)
    second = GCNConv(shape.hidden, shape.classes, cached=True).to(device)
    start = named_views(shape, torch.from_numpy(shape.initial_weights(plan.seed)))
    first.lin.weight.data.copy_(start["weight0"].T)
    second.lin.weight.data.copy_(start["weight1"][0].T)
    weights = [*first.parameters(), *second.parameters()]
    adam = torch.optim.Adam(weights, plan.learning_rate, weight_decay=plan.weight_decay)

    def peer_step(dropout: float) -> tuple[float, float]:
        began = time.perf_counter()
        adam.zero_grad()
        hidden = torch.nn.functional.dropout(first(x, adjacency).relu(), dropout)
        loss = torch.nn.functional.cross_entropy(second(hidden, adjacency)[chosen], y[chosen])
        loss.backward()
        adam.step()
        value = loss.item()  # This waits for a GPU.
        return time.perf_counter() - began, value

    def ops(threads: int) -> Ops:
        return CpuOps(threads) if device == CPU else Ops(device)

    # This also fills PyG's cache and compiles our kernels.
    losses = fit(replace(plan, dropout=0, epochs=2), parts, data.labels, ops=ops(1)).losses
    np.testing.assert_allclose(losses, [peer_step(0)[1] for _ in losses], rtol=1e-4)
    seconds = {}
    for threads in thread_counts:
        torch.set_num_threads(threads)
        trainer = Trainer(plan, parts, {0: data.labels}, Communicator(), ops(threads))
        trainer.fit()
        # The first step has no validation, so it is left out. PyG's steps have none at all.
        ours = min(epoch.seconds for epoch in trainer.progress.history[1:])
        peer = min(peer_step(plan.dropout)[0] for _ in range(plan.epochs - 1))
        seconds[threads] = StepSeconds(ours, peer)
    return seconds


def step(data: Dataset, plan: TrainingPlan, thread_counts: list[int]) -> None:
    seconds = time_step(data, plan, thread_counts)
    print("step: without dropout the losses agree with PyG's")
    for threads, (ours, peer) in seconds.items():
        print(f"step: {threads} threads: {ours:.3g} s, PyG {peer:.3g} s, {peer / ours:.1f}x")
        case = f"a step on {data.graph.edges:,} edges, {threads} threads"
        record(case, "PyG", Timing(peer), ours)


def share(data: Dataset, plan: TrainingPlan, method: str, approximations: list[str]) -> None:
    plan, training = replace(plan, epochs=1), data.labels.splits == TRAIN
    whole = fit(plan, one_part(data), data.labels).trainers[0].data_bytes
    print(f"share: one part holds {whole / MIB:.1f} MiB of rows and operators")
    if method == "metis":
        assignment = metis_parts(data.graph, 8, training, 0)
    else:
        assignment = random_parts(8, training, 0)
    for name in approximations:
        parts = build_parts(
            data.graph, assignment, 8, data.features, ApproximationOptions("gcn", name)
        )
        most = max(
            trainer.data_bytes for trainer in fit(plan, parts, data.labels, ranks=2).trainers
        )
        print(f"share: {name}, {method}: {most / MIB:.1f} MiB a rank, {most / whole:.2f} of that")


def resident(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def train_table(vertices: int, dim: int, cache: float, folder: str) -> tuple[list[float], str]:
    """Runs in a new process. Resident memory counts the mapped file's pages too."""
    torch.set_num_threads(1)
    for count in (200, vertices):  # The first round loads every library and kernel.
        data = generate(count, 5 * count, 0, 4)
        parts, table = one_part(data), EmbeddingOptions(count, cache, spill_dir=folder)
        plan = TrainingPlan(Architecture("gcn", 0, 4, 16, embedding_dim=dim), epochs=3, table=table)
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
        fitted = fit(plan, parts, data.labels)
    size, peak, trainer = vertices * dim * 4, resident("VmHWM"), fitted.trainers[0]
    counts, seconds = trainer.table.counts, min(e.seconds for e in trainer.progress.history)
    return fitted.losses, (
        f"cache {cache:.0%}: table {size / MIB:,.0f} MiB, fast tier "
        f"{trainer.table.rows.fast.nbytes / MIB:,.0f} MiB; peak {peak / MIB:,.0f} MiB, of which "
        f"training added {(peak - before) / MIB:,.0f} (the table is {size / (peak - before):.1f}x "
        f"that); hit rate {counts.hits / (counts.hits + counts.misses):.2f}; "
        f"{counts.slow_bytes / MIB:,.0f} MiB moved; {seconds:.2f} s a step"
    )


def table(arguments: argparse.Namespace) -> None:
    require_linux()
    curves, spawn = [], multiprocessing.get_context("spawn")
    for cache in arguments.cache:
        with (
            TemporaryDirectory(dir=arguments.spill_dir) as folder,
            ProcessPoolExecutor(1, spawn) as fresh,
        ):
            sizes = arguments.table_rows, arguments.embedding_dim
            losses, line = fresh.submit(train_table, *sizes, cache, folder).result()
        curves.append(losses)
        print("table:", line, flush=True)
    np.testing.assert_allclose(curves, [curves[0]] * len(curves), rtol=1e-6)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    cases = ["step", "share", "table"]
    parser.add_argument("--case", nargs="+", choices=cases, default=cases)
    parser.add_argument("--vertices", type=int, default=200_000)
    parser.add_argument("--edges", type=int, default=4_000_000)
    parser.add_argument("--features", type=int, default=128)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--classes", type=int, default=16)
    parser.add_argument("--steps", type=int, default=4, help="the best of these is quoted")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--method", choices=["metis", "random"], default="metis")
    parser.add_argument("--approximation", nargs="+", default=["summary", "ghost"])
    parser.add_argument("--table-rows", type=int, default=100_000)
    parser.add_argument("--embedding-dim", type=int, default=2048)
    parser.add_argument("--cache", type=float, nargs="+", default=[0.05, 1.0])
    parser.add_argument("--spill-dir", help="on a disk, not in memory")
    arguments = parser.parse_args()
    if {"step", "share"} & set(arguments.case):
        data = generate(arguments.vertices, arguments.edges, arguments.features, arguments.classes)
        shape = Architecture("gcn", arguments.features, arguments.classes, arguments.hidden)
        plan = TrainingPlan(shape, epochs=arguments.steps + 1)
        print(f"{data.graph.vertices:,} vertices, {data.graph.edges:,} edges")
    if "step" in arguments.case:
        step(data, plan, arguments.threads)
    if "share" in arguments.case:
        share(data, plan, arguments.method, arguments.approximation)
    if "table" in arguments.case:
        table(arguments)


if __name__ == "__main__":
    main()
