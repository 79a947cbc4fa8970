"""The two runs of docs/nightly.md on synthetic payments: seconds, memory, the quality of the list
and of its rings, and the seconds of `inspect`.

    python -m benchmarks.nightly --payments 20000000

Each run reads that many payments, from a window of its own. Making them is not timed.
"""

import argparse
import json
import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.harness import GRAPHMILL, Table, describe_machine, run_graphmill, timed
from benchmarks.peaks import watched
from graphmill.engines.gnn.ranking import average_precision, precision_at, roc_auc
from graphmill.engines.machine import available_cores

PAGE = Path(__file__).resolve().parents[1] / "docs" / "nightly.md"
RULES = ("degree", "count", "amount_sum")


def write_configs(folder: Path) -> None:
    """The page's own, so that what is measured is what it tells users to run."""
    for name, text in re.findall(r"`(\w+\.yaml)`.*?```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL):
        (folder / name).write_text(text)


def judge(folder: Path, features_table: str) -> dict[str, dict[str, float | None]]:
    """How the nightly list, and each simple rule, finds the rings of the last 30 days."""
    truth, scored = csv.read_csv(folder / "data/truth.csv"), folder / "nightly/predictions.parquet"
    new = truth.filter(pc.equal(truth["period"], pc.max(truth["period"])))["card"]
    vertices = pq.read_table(scored)
    cards = pc.equal(vertices["side"], "src").to_numpy()
    guilty = pc.is_in(vertices["id"], new).to_numpy()[cards]
    features = pq.read_table(features_table, columns=list(RULES))
    rankings = {"the model": vertices["log_odds"], **{rule: features[rule] for rule in RULES}}
    scores = {name: column.to_numpy()[cards] for name, column in rankings.items()}
    return {
        name: {
            "average precision": average_precision(values, guilty),
            "ROC AUC": roc_auc(values, guilty),
            "precision at 100": precision_at(values, guilty, 100),
        }
        for name, values in (scores | {"chance": np.zeros(len(guilty))}).items()
    }


def judge_rings(folder: Path) -> dict[str, int]:
    """A ring of the last 30 days is matched if a reported one has a Jaccard overlap of a half."""
    truth = csv.read_csv(folder / "data/truth.csv")
    truth = truth.filter(pc.equal(truth["period"], pc.max(truth["period"])))
    planted = _members(truth, "card")
    reported = _members(pq.read_table(folder / "nightly/rings.parquet"), "id")
    matches = np.array(
        [[2 * len(true & found) >= len(true | found) for found in reported] for true in planted]
    )
    return {
        "planted": len(planted),
        "matched": int(matches.any(axis=1).sum()),
        "reported": len(reported),
        "matched by as many of the first": int(matches[:, : len(planted)].any(axis=1).sum()),
    }


def _members(table: pa.Table, column: str) -> list[set[str]]:
    grouped = table.group_by("ring").aggregate([(column, "list")]).sort_by("ring")
    return [set(ids) for ids in grouped[f"{column}_list"].to_pylist()]


def time_inspect(folder: Path, features_table: str) -> None:
    """The whole command, with its page, for accounts that have not been asked about before."""
    ranking = pq.read_table(folder / "nightly/ranking.parquet", columns=["id"])["id"]
    joined = pq.read_table(features_table, columns=["id", "degree"])
    asked = {
        "the first card": [ranking[0]],
        "the same, with --hops 2": [ranking[0], "--hops", 2],
        "a card with no stored reasons": [ranking[len(ranking) // 2]],
        "the largest merchant": [joined["id"][int(joined["degree"].to_numpy().argmax())]],
    }
    table = Table("graphmill inspect", {"": 30, "seconds": 8, "edges": 9})
    for name, arguments in asked.items():
        command = [
            "inspect",
            *arguments,
            "--store",
            folder / "store",
            "--html",
            folder / "case.html",
        ]
        timing = timed(partial(run_graphmill, *command))
        metrics = timing.answer["metrics"]
        table.row(name, timing.seconds, f"{metrics['in_degree'] + metrics['out_degree']:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=20_000_000, help="in each run's window")
    parser.add_argument("--set", action="append", default=[], help="a setting of the weekly run")
    parser.add_argument("--seed", type=int, default=0, help="of the payments")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), {}
        run_graphmill(
            "payments", folder / "data", "--payments", 2 * options.payments, "--seed", options.seed
        )
        write_configs(folder)
        days = sorted(day.name.removeprefix("date=") for day in folder.glob("data/payments/*"))
        # Whole days, or the hour of the run would decide how many payments it sees.
        changes = {
            "weekly": [f"load.since={days[0]}", f"load.until={days[30]}", *options.set],
            "nightly": [f"load.since={days[30]}"],
        }
        title = describe_machine(available_cores())
        for job, settings in changes.items():
            command = [*GRAPHMILL, "run", f"{folder / job}.yaml", "--store", f"{folder}/store"]
            runs[job] = watched([*command, "--json", *(f"--set={each}" for each in settings)])
        stages = {job: json.loads(run.output)["stages"] for job, run in runs.items()}
        table = Table(f"Seconds. {title}", {"stage": 30, "weekly": 11, "nightly": 11})
        for stage in (
            "load",
            "mine",
            "traverse",
            "features",
            "rank",
            "predict",
            "report",
        ):
            found = (
                run[stage]["seconds"]["total"] if stage in run else "" for run in stages.values()
            )
            table.row(stage, *found)
        table.row("the whole command", *(run.seconds for run in runs.values()))
        table.row("GB, every process's peak added", *(sum(r.peaks) / 1e9 for r in runs.values()))
        loaded = [run["load"]["metrics"] for run in stages.values()]
        table.row("payments", *(f"{m['edges'] + m['duplicates']:,}" for m in loaded))
        table.row("edges", *(f"{metrics['edges']:,}" for metrics in loaded))
        table.row("vertices", *(f"{metrics['vertices']:,}" for metrics in loaded))
        table.row("model", stages["weekly"]["rank"]["metrics"]["model"], "")
        features = stages["nightly"]["features"]["outputs"]["features"]
        time_inspect(folder, features)
        quality, rings = judge(folder, features), judge_rings(folder)
    table = Table("The new rings, ranked by", {"": 12, **dict.fromkeys(quality["chance"], 8)})
    for name, scores in quality.items():
        table.row(name, *scores.values())
    table = Table("The new rings, as groups", {name: len(name) for name in rings})
    table.row(*map(str, rings.values()))


if __name__ == "__main__":
    main()
