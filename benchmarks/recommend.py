"""`recommend` beside `implicit`'s ALS, and the claims about its embedding table.

    python -m benchmarks.recommend quality|tiers|ranks FOLDER [FOLDER ...]
    python -m benchmarks.recommend memory [--memory-limit BYTES] [--times 4]

Each folder has `train.parquet` and `test.parquet`. The seconds are those of the whole command, from
an empty store. Both sides' lists are scored here, by the same plain computation.

quality  each --model, and ALS with its default and with hand-set weights
tiers    a fast tier of 10% against the best possible 10%, and against no slow tier
ranks    two ranks against one, in float32 and in bfloat16
memory   a table of 4 times the memory limit, on made-up interactions; it takes 3 tables of disk
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import ratios
from benchmarks.harness import (
    GRAPHMILL,
    Disagreements,
    Table,
    describe_machine,
    run_graphmill,
    run_program,
    timed,
)
from benchmarks.peaks import require_linux, watched

TOP = 20
EMBEDDING = ("--model", "embedding")


class Run(NamedTuple):
    seconds: float
    recall: float
    ndcg: float
    metrics: dict[str, Any]
    lists: pd.DataFrame


def scored(lists: pd.DataFrame, folder: Path) -> tuple[float, float]:
    test = pd.read_parquet(folder / "test.parquet").drop_duplicates(["src", "dst"])
    hits = lists.merge(test, left_on=["id", "item"], right_on=["src", "dst"])
    wanted, discounts = test.groupby("src").size(), 1 / np.log2(np.arange(TOP) + 2)
    ideal = pd.Series(discounts.cumsum()[np.minimum(wanted, TOP) - 1], wanted.index)
    recall = (1 / hits["src"].map(wanted)).sum() / len(wanted)
    return recall, (discounts[hits["rank"] - 1] / hits["src"].map(ideal)).sum() / len(wanted)


def ours(folder: Path, wrong: Disagreements, *flags: str | int) -> Run:
    with tempfile.TemporaryDirectory() as work:
        command = ["recommend", folder / "train.parquet", "--test", folder / "test.parquet", *flags]
        timing = timed(partial(run_graphmill, *command, "--store", f"{work}/store"))
        lists = pd.read_parquet(timing.answer["outputs"]["recommendations"])
    plain, metrics = scored(lists, folder), timing.answer["metrics"]
    if not np.allclose(plain, [metrics["recall"], metrics["ndcg"]]):
        wrong.append(f"{folder.name} {flags}: the metrics are not those of the lists")
    return Run(timing.seconds, *plain, metrics, lists)


def quality(folder: Path, options: argparse.Namespace, wrong: Disagreements) -> None:
    table = Table(folder.name, {"program": 30, "recall": 6, "NDCG": 6, "seconds": 7})
    seconds = {}
    for model in options.models.split(","):
        run = ours(folder, wrong, "--model", model, "--threads", options.threads)
        kept = f" ({run.metrics['model']})" if model == "auto" else ""
        table.row(f"--model {model}{kept}", f"{run.recall:.4f}", f"{run.ndcg:.4f}", run.seconds)
        seconds[model] = run.seconds
    for settings in ("default", "tuned"):
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            command = [sys.executable, "-m", "benchmarks.peers.als", folder / "train.parquet"]
            command += [file.name, options.threads, settings]
            timing = timed(partial(run_program, command, options.threads))
            recall, ndcg = scored(pd.read_parquet(file.name), folder)
        table.row(f"implicit's ALS, {settings}", f"{recall:.4f}", f"{ndcg:.4f}", timing.seconds)
    for model, own in seconds.items():
        ratios.record(f"recommend --model {model}, {folder.name}", "ALS, tuned", timing, own)


def tiers(folder: Path, options: argparse.Namespace, wrong: Disagreements) -> None:
    table = Table(folder.name, dict.fromkeys(["fast tier", "hit rate", "best", "seconds"], 8))
    runs = []
    for percent in (10, 100):
        flags = "--embedding-cache", str(percent / 100), "--threads", options.threads
        runs.append(run := ours(folder, wrong, *EMBEDDING, *flags))
        rates = run.metrics["embedding_hit_rate"], run.metrics["embedding_heat"][percent]
        table.row(f"{percent}%", *rates, run.seconds)
    if not runs[0].lists.equals(runs[1].lists):
        wrong.append(f"{folder.name}: the lists depend on the tier's size")


def ranks(folder: Path, _: argparse.Namespace, wrong: Disagreements) -> None:
    table = Table(folder.name, dict.fromkeys(["ranks", "wire", "recall", "GB sent", "seconds"], 6))
    recalls = []
    for count, wire in ((1, "fp32"), (2, "fp32"), (2, "bf16")):
        run = ours(folder, wrong, *EMBEDDING, "--workers", count, "--wire", wire)
        sent = sum(run.metrics["bytes_sent"].values()) / 1e9
        table.row(count, wire, f"{run.recall:.4f}", sent, run.seconds)
        recalls.append(run.recall)
    if np.ptp(recalls) > 0.005:
        wrong.append(f"{folder.name}: the ranks' recalls differ by more than 0.005")


def memory(limit: int, times: float, wrong: Disagreements) -> None:
    """Few users, so that scoring them against every item does not take most of the time."""
    require_linux()
    dim, users = 4096, 100
    items = int(times * limit / (4 * dim)) + 1
    rng = np.random.default_rng(0)
    dst = np.r_[np.arange(items), (rng.random(items // 8) ** 4 * items).astype(int)]
    edges = pd.DataFrame({"src": rng.integers(users, size=len(dst)), "dst": dst})
    with tempfile.TemporaryDirectory() as work:
        edges.to_parquet(f"{work}/edges.parquet")
        command = ["recommend", f"{work}/edges.parquet", *EMBEDDING, "--embedding-dim", dim]
        command += ["--epochs", 1, "--memory-limit", f"{limit}B", "--store", f"{work}/store"]
        run = watched([*GRAPHMILL, *map(str, command), "--json"])
    found = json.loads(run.output)["metrics"]
    sizes = found["embedding_bytes"], limit, max(run.peaks), found["embedding_fast_bytes"]
    columns = ["table, GB", "limit", "peak", "fast tier", "hit rate", "seconds"]
    table = Table(f"A table of {times:g} times the memory limit", dict.fromkeys(columns, 6))
    table.row(*(size / 1e9 for size in sizes), found["embedding_hit_rate"], run.seconds)
    if max(run.peaks) > limit:
        wrong.append("a process passed the memory limit")


def main() -> None:
    cases = {"quality": quality, "tiers": tiers, "ranks": ranks}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=[*cases, "memory"])
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=2, help="on both sides (default: 2)")
    parser.add_argument("--models", default="auto,embedding,filter", help="those of `quality`")
    parser.add_argument("--memory-limit", type=int, default=10**9, metavar="BYTES")
    parser.add_argument("--times", type=float, default=4, help="the table's size over that limit")
    options, wrong = parser.parse_args(), Disagreements()
    print(describe_machine(options.threads))
    if options.case == "memory":
        memory(options.memory_limit, options.times, wrong)
    elif not options.folders:
        parser.error(f"{options.case} needs a FOLDER")
    else:
        for folder in options.folders:
            cases[options.case](folder, options, wrong)
    wrong.finish()


if __name__ == "__main__":
    main()
