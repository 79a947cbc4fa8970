"""`rank` with its defaults, beside the LightGBM list that a user would write in an hour.

    python -m benchmarks.ranking FOLDER [FOLDER ...] [--quick]

Each folder has `edges.parquet` and `nodes.parquet`, with a `split` and the positive label 1. Edges
with a `weight` are transfers: directed, with an amount and a day number. The seconds are those of
the whole command, from an empty store, and the figures are means over the seeds.
"""

import argparse
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.harness import Table, Timing, describe_machine, run_graphmill, run_program, timed

TRANSFERS = "--directed --weight weight --duplicates sum --time time --time-format days"


def ours(folder: Path, seed: int, threads: int) -> Timing:
    edges = folder / "edges.parquet"
    flags = TRANSFERS.split() if "weight" in pq.read_schema(edges).names else []
    with tempfile.TemporaryDirectory() as store:
        command = ["rank", edges, "--nodes", folder / "nodes.parquet", "--positive", 1, *flags]
        command += ["--seed", seed, "--threads", threads, "--store", store]
        return timed(lambda: run_graphmill(*command)["metrics"])


def peer(folder: Path, seed: int, threads: int) -> Timing:
    command = [sys.executable, "-m", "benchmarks.peers.boosted_trees", folder, seed, threads]
    timing = timed(partial(run_program, command, threads))
    return Timing(timing.seconds, float(timing.answer.split()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=2, help="on both sides (default: 2)")
    parser.add_argument("--quick", action="store_true", help="one seed in place of three")
    options = parser.parse_args()
    seeds, rows = range(1 if options.quick else 3), []
    names = ["rank", "LightGBM", "own columns", "rank, seconds", "LightGBM, seconds"]
    title = f"Test average precision. {describe_machine(options.threads)}"
    table = Table(title, {"data": 12, **dict.fromkeys(names, 6), "kept": 18})
    for folder in options.folders:
        ranked = [ours(folder, seed, options.threads) for seed in seeds]
        peers = [peer(folder, seed, options.threads) for seed in seeds]
        columns = [
            [run.answer["test_average_precision"] for run in ranked],
            [run.answer for run in peers],
            [run.answer["baseline_average_precision"] for run in ranked],
            [run.seconds for run in ranked],
            [run.seconds for run in peers],
        ]
        rows.append(np.mean(columns, axis=1))
        kept = Counter(run.answer["model"] for run in ranked)
        table.row(folder.name, *rows[-1], ", ".join(f"{m} {n}" for m, n in kept.most_common()))
    table.row("mean", *np.mean(rows, axis=0), "")


if __name__ == "__main__":
    main()
