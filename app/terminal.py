"""Results on standard output."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from graphmill.tasks.runtime.findings import Finding, Table, numeric_columns, printable, text_rows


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
