"""The two runs of docs/nightly.md on synthetic payments: seconds, memory and the list's quality.

    python -m benchmarks.nightly --payments 20000000

Each run reads that many payments, from a window of its own. Making them is not timed.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.harness import GRAPHMILL, Table, describe_machine, run_graphmill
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=20_000_000, help="in each run's window")
    parser.add_argument("--set", action="append", default=[], help="a setting of the weekly run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), {}
        run_graphmill("payments", folder / "data", "--payments", 2 * options.payments)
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
        quality = judge(folder, stages["nightly"]["features"]["outputs"]["features"])
    table = Table("The new rings, ranked by", {"": 12, **dict.fromkeys(quality["chance"], 8)})
    for name, scores in quality.items():
        table.row(name, *scores.values())


if __name__ == "__main__":
    main()
