"""What the benchmarks share: options, timing, programs and tables."""

import argparse
import json
import os
import platform
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphmill.engines.machine import available_cores

Command = Sequence[str | int | Path]
GRAPHMILL = (sys.executable, "-m", "graphmill")


@dataclass(frozen=True)
class Timing:
    """Seconds, and what was computed in them. A stopped run gives its limit, loading included."""

    seconds: float
    answer: Any = None
    stopped: bool = False

    def __str__(self) -> str:
        return f"{'>' * self.stopped}{self.seconds:.3g}"

    def against(self, ours: float) -> str:
        """How many times faster ours was."""
        return f"{'>' * self.stopped}{self.seconds / ours:.2f}x"


def parser_for(description: str | None, sections: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("section", choices=sections)
    add("graphs", nargs="+", metavar="GRAPH", help="a graph file, kronecker:SCALE or uniform:SCALE")
    add("--work", type=Path, required=True, help="keeps generated and converted graphs")
    add("--threads", type=int, default=2, help="on every side (default: 2)")
    add("--runs", type=int, default=3, help="the best of this many counts (default: 3)")
    add("--limit", type=float, default=30, help="seconds before a peer is stopped (default: 30)")
    add("--prepare", action="store_true", help="only fill the work folder, and time nothing")
    return parser


def describe_machine(threads: int) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {available_cores()} cores, "
        f"{threads} threads, load average {os.getloadavg()[0]:.2f} at the start"
    )


def timed(work: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    answer = work()
    return Timing(time.perf_counter() - start, answer)


def best_of(runs: int, measure: Callable[[], Timing], enough: float = 5) -> Timing:
    """The fastest of `runs`, or of fewer once they have taken `enough` seconds."""
    timings = [measure()]
    while len(timings) < runs and sum(timing.seconds for timing in timings) < enough:
        timings.append(measure())
    return min(timings, key=lambda timing: (timing.stopped, timing.seconds))


def run_program(command: Command, threads: int, limit: float | None = None) -> str | None:
    """What a peer printed, or None if it passed the limit."""
    environment = {
        **os.environ,
        "OMP_NUM_THREADS": str(threads),
        "PARLAY_NUM_THREADS": str(threads),
        # NumPy asks for huge pages, so the peers get them too.
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    }
    words = [str(word) for word in command]
    with subprocess.Popen(
        words,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise RuntimeError(f"{' '.join(words)} exited with {process.returncode}:\n{output[-2000:]}")
    return output


def find_all(pattern: str, output: str) -> list[Any]:
    found = re.findall(pattern, output, re.MULTILINE)
    if not found:
        raise RuntimeError(f"nothing matches {pattern!r} in the peer's output:\n{output[-2000:]}")
    return found


def run_graphmill(*arguments: str | int | Path) -> dict[str, Any]:
    """A command's JSON summary."""
    command = [*GRAPHMILL, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"graphmill exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return dict(json.loads(done.stdout))


class Table:
    """Markdown, a row at a time, so that an interrupted run keeps what it measured."""

    def __init__(self, title: str, columns: Mapping[str, int]) -> None:
        self._widths = [max(len(name), width) for name, width in columns.items()]
        print(f"\n{title}\n")
        self.row(*columns)
        self.row(*("-" * width for width in self._widths))

    def row(self, *cells: object) -> None:
        texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
        padded = (text.ljust(width) for text, width in zip(texts, self._widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)


class Disagreements(list[str]):
    """Answers that differ. They are told at the end, and fail the run."""

    def finish(self) -> None:
        if self:
            sys.exit("\n".join(["\nAnswers disagree:", *self]))
