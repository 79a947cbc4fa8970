"""`implicit`'s ALS from a Parquet file of interactions to one of each user's top items.

python -m benchmarks.peers.als TRAIN OUTPUT THREADS default|tuned
"""

import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

TOP = 20
# "tuned" is set by hand, once for all data.
SETTINGS = {"default": {}, "tuned": {"factors": 128, "alpha": 30.0, "regularization": 100.0}}


def main(train: str, output: str, threads: str, settings: str) -> None:
    edges = pd.read_parquet(train)
    (users, user_ids), (items, item_ids) = (pd.factorize(edges[end]) for end in ("src", "dst"))
    matrix = sparse.csr_matrix((np.ones(len(edges), np.float32), (users, items)))
    # The library runs threads of its own, and asks for BLAS to have none.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            **SETTINGS[settings], num_threads=int(threads), random_state=0, use_gpu=False
        )
        model.fit(matrix, show_progress=False)
    lists, _ = model.recommend(np.arange(len(user_ids)), matrix, N=TOP)
    ranks = np.tile(np.arange(1, TOP + 1), len(user_ids))
    found = {"id": user_ids.repeat(TOP), "rank": ranks, "item": item_ids[lists.ravel()]}
    pd.DataFrame(found).to_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
