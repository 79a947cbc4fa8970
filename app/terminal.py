"""What a person at a terminal sees: progress and warnings on stderr, results on stdout."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from graphmill.tasks.runtime.findings import Finding, Table, numeric_columns, printable, text_rows
from graphmill.tasks.runtime.progress import Meter, TickingListener

# When a log file, which has no bar, first hears of progress, and how often after that.
_FIRST_LINE_SECONDS, _LINE_SECONDS = 5, 10


class Terminal(TickingListener):
    def note(self, message: str) -> None:
        sys.stderr.write(printable(message) + "\n")
        sys.stderr.flush()

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def show(self, ticks: Iterator[Meter]) -> None:
        if sys.stderr.isatty():
            _draw_bar(ticks)
            return
        due = time.monotonic() + _FIRST_LINE_SECONDS
        for meter in ticks:
            if time.monotonic() >= due:
                due = time.monotonic() + _LINE_SECONDS
                self.note(f"{meter.label}: {meter.status()}")


def _draw_bar(ticks: Iterator[Meter]) -> None:
    # Work that ends before the first tick is spared importing rich.
    if (first := next(ticks, None)) is None:
        return
    from rich import console, live, progress_bar, table, text

    with live.Live(console=console.Console(stderr=True), transient=True) as line:
        for meter in chain([first], ticks):
            row = table.Table.grid(padding=(0, 1))
            bar = progress_bar.ProgressBar(meter.total or None, meter.done, width=30)
            row.add_row(text.Text(printable(meter.label)), bar, meter.status())
            line.update(row)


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
