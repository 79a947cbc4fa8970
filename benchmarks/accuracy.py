"""The accuracy tables of docs/accuracy.md and docs/embeddings.md, at engine level.

    python -m benchmarks.accuracy DATA [--table peer approximations ...] [--data cora ...]

DATA holds a folder for each data set, with `edges.parquet` and `nodes.parquet`. Every figure is
test accuracy at the best validation epoch under the default settings, averaged over the seeds.
Make choices with --validation, which gives the validation accuracy instead.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.gnn_common import Dataset, fit, read_dataset
from graphmill.configs.train import TrainSettings
from graphmill.engines.gnn.approximations import ApproximationOptions
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.building import build_parts
from graphmill.engines.gnn.embeddings import EmbeddingOptions
from graphmill.engines.gnn.features import fit_scaling
from graphmill.engines.gnn.labels import TEST, TRAIN, VAL, accuracy
from graphmill.engines.gnn.training import TrainingPlan
from graphmill.engines.partition import metis_parts, random_parts

DEFAULTS = TrainSettings()
APPROXIMATIONS = ("none", "sample", "summary", "ghost", "halo", "refresh")
Case = dict[str, Any]


def ours(
    data: Dataset,
    seed: int,
    split: int,
    *,
    parts: int = 1,
    method: str = "metis",
    approximation: Any = "ghost",
    model: Any = "gcn",
    layers: int = 2,
    embedding_dim: int = 0,
    ranks: int = 1,
    wire: Any = "fp32",
) -> dict[str, float]:
    graph, training = data.graph, data.labels.splits == TRAIN
    if method == "metis":
        assignment = metis_parts(graph, parts, training, seed)
    else:
        assignment = random_parts(parts, training, seed)
    features = data.features[:, :0] if embedding_dim else data.features
    options = ApproximationOptions(model, approximation, seed=seed)
    built = build_parts(graph, assignment, parts, features, options)
    width = built[0].inputs.shape[1]
    table = EmbeddingOptions(graph.vertices, learning_rate=DEFAULTS.embedding_learning_rate)
    plan = TrainingPlan(
        Architecture(model, width, data.classes, DEFAULTS.hidden, layers, embedding_dim),
        DEFAULTS.epochs,
        DEFAULTS.dropout,
        DEFAULTS.learning_rate,
        DEFAULTS.weight_decay,
        DEFAULTS.patience,
        table=table if embedding_dim else None,
        seed=seed,
    )
    fitted = fit(
        plan, built, data.labels, ranks=ranks, wire=wire, refresh=approximation == "refresh"
    )
    return {
        "accuracy": accuracy(data.labels, fitted.probabilities.argmax(1), split) or 0,
        "rows": sum(len(part.inputs) for part in built) / graph.vertices,
        "bytes a step": (fitted.sent("allreduce") + fitted.sent("all-to-all")) / len(fitted.losses),
    }


def pyg(data: Dataset, seed: int, split: int) -> dict[str, float]:
    """PyG's own GCN, trained, stopped and chosen by the same rules."""
    from torch_geometric.nn import GCN
    from torch_geometric.utils import to_torch_csr_tensor

    torch.manual_seed(seed)
    graph = data.graph
    edges = torch.from_numpy(np.stack([graph.sources(), graph.targets]).astype(np.int64))
    adjacency = to_torch_csr_tensor(edges, size=graph.vertices)
    x, y = torch.from_numpy(data.features), torch.from_numpy(data.labels.classes).long()
    train, val, judged = (torch.from_numpy(data.labels.splits == s) for s in (TRAIN, VAL, split))
    model = GCN(x.shape[1], DEFAULTS.hidden, 2, data.classes, dropout=DEFAULTS.dropout, cached=True)
    optimiser = torch.optim.Adam(
        model.parameters(), DEFAULTS.learning_rate, weight_decay=DEFAULTS.weight_decay
    )
    best, lowest, improved, result = (0.0, -np.inf), np.inf, 0, 0.0
    for epoch in range(DEFAULTS.epochs):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model.train()(x, adjacency)[train], y[train]).backward()
        optimiser.step()
        with torch.no_grad():
            logits = model.eval()(x, adjacency)
        right = (logits.argmax(1) == y).double()
        loss = float(torch.nn.functional.cross_entropy(logits[val], y[val]))
        if (merit := (float(right[val].mean()), -loss)) > best:
            best, improved, result = merit, epoch, float(right[judged].mean())
        if loss < lowest:
            lowest, improved = loss, epoch
        if epoch - improved >= DEFAULTS.patience:
            break
    return {"accuracy": result}


def cases(table: str, approximations: list[str]) -> Iterator[Case]:
    if table == "peer":
        yield from ({"parts": 1}, {"peer": "PyG"})
    elif table == "approximations":
        yield {"parts": 1}
        for method in ("metis", "random"):
            for name in approximations:
                yield {"parts": 8, "method": method, "approximation": name}
    elif table == "models":
        for model, layers in (("gcn", 3), ("sage", 2), ("sage", 3)):
            yield {"model": model, "layers": layers, "parts": 1}
            for name in (name for name in approximations if name not in ("sample", "halo")):
                yield {"model": model, "layers": layers, "parts": 8, "approximation": name}
    elif table == "embeddings":
        yield {"embedding_dim": 64, "parts": 1}
        for name in (name for name in approximations if name not in ("summary", "refresh")):
            yield {"embedding_dim": 64, "parts": 4, "approximation": name}
    else:
        for wire in ("fp32", "bf16"):
            yield {"parts": 4, "ranks": 2, "wire": wire}


def main() -> None:
    tables = {
        "peer": ["cora", "citeseer", "amazon_photo", "blogcatalog"],
        "approximations": ["cora", "citeseer", "amazon_photo", "blogcatalog"],
        "models": ["cora", "blogcatalog"],
        "embeddings": ["blogcatalog"],
        "wire": ["amazon_photo"],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DATA")
    parser.add_argument("--table", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--data", nargs="+", help="data sets, in place of each table's own")
    parser.add_argument("--approximation", nargs="+", default=list(APPROXIMATIONS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="for making choices: not test")
    arguments = parser.parse_args()
    split = VAL if arguments.validation else TEST
    torch.set_num_threads(1)
    for table in arguments.table:
        for name in arguments.data or tables[table]:
            data = read_dataset(arguments.folder / name)
            scaling = fit_scaling([data.features], data.features.shape[1], DEFAULTS.scaling)
            data = replace(data, features=scaling.apply(data.features))
            for case in cases(table, arguments.approximation):
                train = pyg if "peer" in case else partial(ours, **case)
                runs = [train(data, seed, split) for seed in range(arguments.seeds)]
                scores = [100 * run.pop("accuracy") for run in runs]
                means = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
                print(
                    f"{table} {name}",
                    " ".join(f"{key}={value}" for key, value in case.items()),
                    f"{np.mean(scores):.2f}% ({min(scores):.1f} to {max(scores):.1f})",
                    *(f"{key} {mean:,.2f}" for key, mean in means.items() if mean),
                    sep=" | ",
                    flush=True,
                )


if __name__ == "__main__":
    main()
