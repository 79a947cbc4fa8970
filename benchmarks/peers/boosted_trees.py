"""The ranked list that a user writes in an hour: untuned LightGBM over neighbours' means.

    python -m benchmarks.peers.boosted_trees FOLDER SEED THREADS

The folder has `edges.parquet` and `nodes.parquet`. It prints the test average precision.
"""

import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from graphmill.engines.gnn.ranking import average_precision


def columns(edges: pd.DataFrame, nodes: pd.DataFrame) -> NDArray[np.float32]:
    """A vertex's own, and their mean and maximum over its neighbours, twice."""
    count, index = len(nodes), pd.Index(nodes["id"])
    edges = edges.assign(src=index.get_indexer(edges["src"]), dst=index.get_indexer(edges["dst"]))
    adjacency = sparse.csr_array((np.ones(len(edges)), (edges["src"], edges["dst"])), (count,) * 2)
    adjacency = ((adjacency + adjacency.T) > 0).astype(np.float32).tocsr()
    degrees = np.diff(adjacency.indptr)
    own = [np.stack(nodes["features"].to_numpy()), degrees[:, None]]
    for end, other in [("src", "dst"), ("dst", "src")] if "weight" in edges else []:
        transfers = edges.groupby(end)
        amounts = transfers["weight"].agg(["count", "sum", "mean", "min", "max"])
        amounts["partners"] = transfers[other].nunique()
        own.append(amounts.reindex(range(count), fill_value=0).to_numpy())
    means = maxima = np.hstack(own).astype(np.float32)
    found, linked = [means], degrees > 0
    for _ in range(2):
        means = adjacency @ means / np.maximum(degrees, 1)[:, None]
        largest = np.maximum.reduceat(maxima[adjacency.indices], adjacency.indptr[:-1][linked])
        maxima = np.zeros_like(maxima)
        maxima[linked] = largest
        found += [means, maxima]
    return np.hstack(found).astype(np.float32)


def main() -> None:
    folder, seed, threads = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    nodes = pd.read_parquet(folder / "nodes.parquet")
    features = columns(pd.read_parquet(folder / "edges.parquet"), nodes)
    labels = (nodes["label"] == 1).to_numpy()
    train, val, test = ((nodes["split"] == name).to_numpy() for name in ("train", "val", "test"))
    options = {"objective": "binary", "metric": "average_precision", "learning_rate": 0.05}
    options |= {"feature_fraction": 0.7, "seed": seed, "num_threads": threads, "verbose": -1}
    model = lightgbm.train(
        options,
        lightgbm.Dataset(features[train], labels[train]),
        500,
        [lightgbm.Dataset(features[val], labels[val])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    print(average_precision(model.predict(features[test], raw_score=True), labels[test]))


if __name__ == "__main__":
    main()
