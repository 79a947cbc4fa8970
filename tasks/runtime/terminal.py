"""Progress and warnings on standard error."""

import sys
import time
from collections.abc import Iterator
from itertools import chain

from graphmill.tasks.runtime.findings import printable
from graphmill.tasks.runtime.interrupts import on_forced_exit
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

    with (
        live.Live(console=console.Console(stderr=True), transient=True) as line,
        on_forced_exit(line.stop),
    ):
        for meter in chain([first], ticks):
            row = table.Table.grid(padding=(0, 1))
            bar = progress_bar.ProgressBar(meter.total or None, meter.done, width=30)
            row.add_row(text.Text(printable(meter.label)), bar, meter.status())
            line.update(row)
