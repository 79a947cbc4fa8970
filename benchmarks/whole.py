"""Whole processes, as a user waits for them.

commands  from a text file of `u v` lines to triangles and PageRank, beside GAP's `tc` and `pr`
estimate  `mine --estimate` of the 7-cycle

Every run starts from an empty store, with compiled kernels and bytecode at hand. Ours and the
peer's runs alternate, and the median of each counts.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.datasets import Dataset
from benchmarks.harness import (
    Disagreements,
    Table,
    Timing,
    describe_machine,
    find_all,
    parser_for,
    run_graphmill,
    run_program,
    timed,
)
from benchmarks.ratios import record

CASES = {
    "triangles": (["mine", "--pattern", "triangle"], "tc"),
    "PageRank": (["traverse", "--algorithm", "pagerank"], "pr"),
}


def ours(arguments: list[str], file: Path | str, options: argparse.Namespace) -> Timing:
    store = tempfile.mkdtemp(dir=options.work)
    command = [arguments[0], file, *arguments[1:], "--undirected"]
    command += ["--workers", 1, "--threads", options.threads]
    try:
        return timed(partial(run_graphmill, *command, "--store", store))
    finally:
        shutil.rmtree(store)


def alternating(runs: int, *sides: Callable[[], Timing]) -> list[Timing]:
    """Each side's median. A first round fills the caches, and does not count."""
    rounds = [[side() for side in sides] for _ in range(runs + 1)][1:]
    return [
        Timing(median(timing.seconds for timing in own), own[-1].answer)
        for own in zip(*rounds, strict=True)
    ]


def commands(options: argparse.Namespace, wrong: Disagreements) -> None:
    columns = {"graph": 22, "answer": 9, "ours": 6, "GAP": 6, "ours / GAP": 0}
    table = Table("Seconds from a text file to the answer.", columns)
    for source in options.graphs:
        dataset = Dataset(source, options.work, undirected=True)
        file = dataset.text_file()
        for case, (arguments, program) in CASES.items():
            sides = [partial(ours, arguments, file, options)]
            if options.gap:
                command = [options.gap.absolute() / program, "-sf", file, "-n", 1, "-a"]
                sides.append(partial(timed, partial(run_program, command, options.threads)))
            own, *peers = alternating(options.runs, *sides)
            ratios = [f"{own.seconds / peer.seconds:.2f}" for peer in peers]
            table.row(dataset.name, case, own, *(peers or [""]), *(ratios or [""]))
            for peer in peers:
                record(f"{dataset.name}, {case}, the whole command", "GAP", peer, own.seconds)
                if not _agree(case, own, peer.answer):
                    wrong.append(f"{dataset.name}: {case}")


def _agree(case: str, own: Timing, output: str) -> bool:
    """GAP stops PageRank much sooner, so `benchmarks.traversal` is what compares the ranks."""
    if case != "triangles":
        return bool(own.answer["metrics"]["converged"])
    triangles = int(find_all(r"^(\d+) triangles", output)[0])
    return bool(triangles == own.answer["metrics"]["counts"]["triangle"])


def estimate(options: argparse.Namespace, wrong: Disagreements) -> None:
    table = Table("The 7-cycle.", {"graph": 26, "seconds": 0, "estimate": 9, "95% within": 0})
    for source in options.graphs:
        timing = ours(["mine", "--pattern", "7-cycle", "--estimate"], source, options)
        found = timing.answer["metrics"]["estimates"]["7-cycle"]
        margin = (found["high"] - found["count"]) / max(found["count"], 1)
        table.row(Path(source).name, timing, float(found["count"]), f"{margin:.1%}")


def main() -> None:
    sections = {"commands": commands, "estimate": estimate}
    parser = parser_for(__doc__, list(sections))
    parser.add_argument("--gap", type=Path, metavar="CHECKOUT", help="of sbeamer/gapbs, built")
    options, wrong = parser.parse_args(), Disagreements()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(describe_machine(options.threads))
    sections[options.section](options, wrong)
    wrong.finish()


if __name__ == "__main__":
    main()
