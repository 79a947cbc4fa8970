"""Every benchmark beside its peers, each in a process of its own, and then one table of ratios.

A missing peer or graph is left out, with the reason. A benchmark that fails, or whose answers
differ from a peer's, does not stop the others, but makes the exit status 1.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import ratios
from benchmarks.harness import Table
from benchmarks.suite import NATIVE_PEERS, PARTS, QUICK_FILE, Part, Prepared, Setup

CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Outcome:
    """`status` is the exit status, or None if the part was skipped."""

    name: str
    left_out: list[str]
    status: int | None = None
    seconds: float = 0
    found: Sequence[ratios.Ratio] = ()

    def __str__(self) -> str:
        if self.status is None:
            return "skipped"
        return f"FAILED with status {self.status}" if self.status else "ran"


def announce(name: str, prepared: Prepared) -> None:
    print(f"\n## {name}\n")
    for reason in prepared.left_out:
        print(f"{'Left out' if prepared.arguments else 'Skipped'}: {reason}")
    if prepared.arguments:
        print(f"$ python {shlex.join(prepared.arguments)}")
    sys.stdout.flush()


def run(name: str, prepared: Prepared) -> Outcome:
    announce(name, prepared)
    if prepared.arguments is None:
        return Outcome(name, prepared.left_out)
    with tempfile.TemporaryDirectory() as folder:
        file, start = Path(folder, "ratios"), time.monotonic()
        environment = os.environ | {ratios.VARIABLE: str(file), "PYTHONUNBUFFERED": "1"}
        done = subprocess.run([sys.executable, *prepared.arguments], cwd=CHECKOUT, env=environment)
        seconds = time.monotonic() - start
        return Outcome(name, prepared.left_out, done.returncode, seconds, ratios.recorded(file))


def summarise(outcomes: Sequence[Outcome]) -> None:
    print("\n## Summary")
    _show(
        "The parts.",
        ("part", "outcome", "seconds", "left out"),
        (
            (each.name, each, round(each.seconds) or "", "; ".join(each.left_out))
            for each in outcomes
        ),
    )
    _show(
        "Measured ratios: the rival's time ÷ ours, in one run. After > the rival was stopped.",
        ("part", "case", "rival", "ratio", "note"),
        (
            (each.name, ratio.case, ratio.rival, ratio, _note(each, ratio))
            for each in outcomes
            for ratio in each.found
        ),
    )


def _note(outcome: Outcome, ratio: ratios.Ratio) -> str:
    return "; ".join(["the rival wins"] * ratio.lost + ["its part failed"] * bool(outcome.status))


def _show(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if texts := [[str(cell) for cell in row] for row in rows]:
        # A long reason must not widen every row.
        widths = (min(max(map(len, column)), 60) for column in zip(*texts, strict=True))
        table = Table(title, dict(zip(columns, widths, strict=True)))
        for row in texts:
            table.row(*row)


def run_all(parts: Iterable[Part], setup: Setup) -> int:
    """The exit status. An interrupted run still sums up the parts that it finished."""
    outcomes = []
    try:
        for part in parts:
            outcomes.append(run(part.name, setup.prepare(part)))
    finally:
        summarise(outcomes)
    return int(any(outcome.status for outcome in outcomes))


def _write_quick_file(path: Path) -> None:
    import numpy as np

    from benchmarks.datasets import edge_list
    from graphmill.engines.generators import kronecker

    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, edge_list(kronecker(12)), "%d")


def _absolute(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _group(part: Part) -> str:
    return part.name.partition("-")[0]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    names = sorted({name for part in PARTS for name in (part.name, _group(part))})
    add("--only", nargs="+", choices=names, metavar="PART", help=f"any of {', '.join(names)}")
    add("--data", nargs="+", type=_absolute, default=[], metavar="DIR", help="the real graphs")
    add(
        "--work",
        type=_absolute,
        default=CHECKOUT / "build" / "benchmarks",
        metavar="DIR",
        help="keeps generated and converted graphs (default: build/benchmarks)",
    )
    for peer, (name, _) in NATIVE_PEERS.items():
        add(f"--{peer}", type=_absolute, metavar="CHECKOUT", help=f"of {name}, built")
    add("--quick", action="store_true", help="tiny generated graphs: a test, and no measurement")
    add("--list", action="store_true", help="print each part's command, and run nothing")
    options = parser.parse_args(arguments)

    checkouts = {peer: getattr(options, peer) for peer in NATIVE_PEERS}
    setup = Setup(options.work, options.data, checkouts, options.quick)
    parts = [part for part in PARTS if {part.name, _group(part)} & set(options.only or names)]
    if options.list:
        for part in parts:
            announce(part.name, setup.prepare(part))
        return 0
    if options.quick:
        _write_quick_file(options.work / QUICK_FILE)
        print("The quick size: these graphs are too small for their ratios to be quoted.")
    return run_all(parts, setup)


if __name__ == "__main__":
    sys.exit(main())
