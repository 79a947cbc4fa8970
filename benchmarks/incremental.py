"""Loading the nightly job's 30 files: cold, and after the window has moved on by a day.

    python -m benchmarks.incremental --payments 20000000 [--earlier DIR]

Each figure is a whole process on synthetic payments; making them is not timed. DIR holds the
package `graphmill` of an earlier commit, whose cold loads are then timed beside this one's.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import GRAPHMILL, Disagreements, Table, describe_machine, run_graphmill
from graphmill.storage.sources import SETTLING_SECONDS

DAYS = 30
COLUMNS = ("--src", "card", "--dst", "merchant", "--weight", "amount")
OPTIONS = (*COLUMNS, "--bipartite", "--duplicates", "sum", "--json")

COLD, NEW_DAY, UNTIMED = "cold", "one new day", "cold, without --time"
EARLIER, EARLIER_UNTIMED = f"earlier code, {COLD}", f"earlier code, {UNTIMED}"
RATIOS = ((NEW_DAY, COLD), (COLD, UNTIMED), (UNTIMED, EARLIER_UNTIMED), (COLD, EARLIER))


@dataclass(frozen=True)
class Run:
    """`seconds` are the whole command's, the stage's own, and the CPU's."""

    seconds: tuple[float, float, float]
    metrics: dict[str, Any]
    checksums: dict[str, str]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_load(store: Path, arguments: list[str], package: Path | None = None) -> Run:
    environment = os.environ | ({"PYTHONPATH": str(package.absolute())} if package else {})
    command = [*GRAPHMILL, "load", *arguments, *OPTIONS, "--store", str(store)]
    os.sync()  # Otherwise this run would pay for the one before it reaching the disk.
    start, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    wall, cpu = time.perf_counter() - start, cpu_seconds() - cpu
    if done.returncode:
        raise RuntimeError(f"graphmill exited with {done.returncode}:\n{done.stderr[-2000:]}")
    summary = json.loads(done.stdout)
    manifest = store / "load" / summary["key"] / "manifest.json"
    files = json.loads(manifest.read_text())["files"]
    checksums = {name: file["sha256"] for name, file in files.items() if name.endswith(".parquet")}
    return Run((wall, summary["seconds"]["total"], cpu), summary["metrics"], checksums)


def run_round(folder: Path, threads: int, earlier: Path | None) -> dict[str, Run]:
    """Every case once. All but the new day's start with an empty store."""
    payments, store = folder / "data" / "payments", folder / "store"
    days = sorted(day.name.removeprefix("date=") for day in payments.iterdir())
    timed = [str(payments), f"--threads={threads}", "--time=time"]
    tonight = [*timed, f"--since={days[1]}"]
    untimed = [str(folder / "tonight"), f"--threads={threads}"]
    cases = {COLD: (tonight, None), UNTIMED: (untimed, None)}
    if earlier:
        cases |= {EARLIER: (tonight, earlier), EARLIER_UNTIMED: (untimed, earlier)}
    run_load(store, [*timed, f"--until={days[-1]}"])
    runs = {NEW_DAY: run_load(store, tonight)}
    for name, (arguments, package) in cases.items():
        shutil.rmtree(store)
        runs[name] = run_load(store, arguments, package)
    shutil.rmtree(store)
    return runs


def disagreements(runs: dict[str, Run]) -> list[str]:
    """Every case must give the cold load's bytes, in each table that it has."""
    cold, new_day = runs[COLD].checksums, runs[NEW_DAY]
    found = [
        f"{name}: {file} differs from the cold load's"
        for name, run in runs.items()
        for file, checksum in run.checksums.items()
        if checksum != cold.get(file)
    ]
    if new_day.checksums.keys() != cold.keys():
        found.append(f"{NEW_DAY}: it has other tables than the cold load")
    if new_day.metrics["parsed_files"] != 1:
        found.append(f"{NEW_DAY}: {new_day.metrics['parsed_files']} files were parsed")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--payments", type=int, default=20_000_000, help="in the window (default: 20 million)")
    add("--earlier", type=Path, metavar="DIR", help="also time the package in this folder")
    add("--threads", type=int, default=2, help="(default: 2)")
    add("--runs", type=int, default=2, help="the best of this many counts (default: 2)")
    options = parser.parse_args()
    if options.earlier and not (options.earlier / "graphmill").is_dir():
        parser.error(f"{options.earlier} holds no package graphmill")
    print(describe_machine(options.threads))
    with tempfile.TemporaryDirectory() as name:
        folder, payments = Path(name), -(-options.payments * (DAYS + 1) // DAYS)
        run_graphmill("payments", folder / "data", "--payments", payments, "--days", DAYS + 1)
        # Without --time there is no window, so a folder of links stands in for it.
        (folder / "tonight").mkdir()
        for day in sorted((folder / "data" / "payments").iterdir())[1:]:
            (folder / "tonight" / day.name).symlink_to(day)
        time.sleep(SETTLING_SECONDS)  # A file that has just changed is hashed more than once.
        rounds = [run_round(folder, options.threads, options.earlier) for _ in range(options.runs)]

    best = {
        case: [min(each) for each in zip(*(runs[case].seconds for runs in rounds), strict=True)]
        for case in rounds[0]
    }
    columns = dict.fromkeys(("whole command", "the stage", "CPU"), 6)
    table = Table(f"Seconds for {options.payments:,} payments", {"case": 34} | columns)
    for case, seconds in best.items():
        table.row(case, *seconds)
    table = Table("Ratios", {"case": 20, "divided by": 34} | columns)
    for case, base in RATIOS:
        if base in best:
            table.row(case, base, *(a / b for a, b in zip(best[case], best[base], strict=True)))
    Disagreements(found for runs in rounds for found in disagreements(runs)).finish()
    print("\nEvery case gave byte-identical tables.")


if __name__ == "__main__":
    main()
