"""What a person at a terminal sees: progress and warnings on stderr, results on stdout."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from graphmill.tasks.findings import Finding, Table, numeric_columns, printable, text_rows
from graphmill.tasks.progress import Advance, Listener

# How often a log file, which has no bar, hears of progress.
_LOG_SECONDS = 15


class Terminal(Listener):
    def note(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    @contextmanager
    def progress(self, label: str, total: float, done: float = 0) -> Iterator[Advance]:
        if not sys.stderr.isatty():
            yield self._lines(label, total, done)
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
        )
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, speed_estimate_period=600
        ) as bars:
            bar = bars.add_task(printable(label), total=total, completed=int(done))
            yield lambda amount: bars.advance(bar, amount)

    def _lines(self, label: str, total: float, earlier: float) -> Advance:
        started = spoke = time.monotonic()
        fresh = 0.0

        def advance(amount: float) -> None:
            nonlocal fresh, spoke
            fresh += amount
            if fresh and time.monotonic() - spoke > _LOG_SECONDS:
                spoke = time.monotonic()
                left = max(0, round((spoke - started) / fresh * (total - earlier - fresh)))
                share = (earlier + fresh) / total
                self.note(f"{label}: {share:.0%}, about {timedelta(seconds=left)} left")

        return advance


def print_json(summary: Any) -> None:
    print(json.dumps(summary))


def print_tables(findings: Iterable[Finding]) -> None:
    from rich import box, table
    from rich.console import Console
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 160)
    for finding in findings:
        if not (isinstance(finding, Table) and finding.headline):
            continue
        drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for name, numeric in zip(finding.columns, numeric_columns(finding), strict=True):
            justify: Any = "right" if numeric else "left"
            drawn.add_column(Text(printable(name)), justify=justify, overflow="fold")
        for row in text_rows(finding):
            drawn.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(finding.title), style="bold"))
        console.print(drawn)
        if finding.note:
            console.print(Text(printable(finding.note), style="dim"))
        console.print()


def print_paths(paths: dict[str, str]) -> None:
    for name, path in paths.items():
        print(f"{name + ':':<{max(map(len, paths)) + 1}} {path}")
