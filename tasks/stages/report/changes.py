"""What has changed since the list that this one replaces in the output folder."""

from collections.abc import Sequence
from dataclasses import replace

from graphmill.storage.files import Location
from graphmill.storage.outputs import Output
from graphmill.storage.parquet import ParquetTable
from graphmill.tasks.data.parties import parties
from graphmill.tasks.runtime.context import Request
from graphmill.tasks.runtime.findings import Cell, Finding, ReportSection, Table, cell_text
from graphmill.tasks.runtime.previous import previous_list, ranks_in

# The top of a list is its first hundred, or the first tenth of a short one.
_TOP, _LEAST_TOP = 100, 10
_SHOWN = 15


def ranker_output(request: Request) -> Output | None:
    """The output that has a list with rings and reasons, if the run has one."""
    outputs = (request.inputs.get(name) for name in ("rank", "predict"))
    return next((each for each in outputs if each and "rings" in each.tables), None)


def replaced_list(request: Request) -> ParquetTable | None:
    if not (request.settings.output and (ranked := ranker_output(request))):
        return None
    file = Location.of(request.settings.output) / "ranking.parquet"
    return previous_list(ranked.table("ranking"), file)


def with_changes(
    sections: Sequence[ReportSection], ranking: ParquetTable, previous: ParquetTable
) -> list[ReportSection]:
    """The suspects gain their previous rank, and the changes follow the rings."""
    changed = []
    for section in sections:
        if section.anchor == "suspects":
            shown = [_with_previous_rank(each, ranking, previous) for each in section.shown]
            changed.append(replace(section, shown=shown))
        else:
            changed.append(section)
        if section.anchor == "rings":
            changed.append(_changes(ranking, previous))
    return changed


def _with_previous_rank(
    suspects: Finding, ranking: ParquetTable, previous: ParquetTable
) -> Finding:
    if not isinstance(suspects, Table):
        return suspects
    places = [int(row[0] or 0) - 1 for row in suspects.rows]
    before = ranks_in(previous, ranking.take(places)).to_pylist()
    rows = [[row[0], rank, *row[1:]] for row, rank in zip(suspects.rows, before, strict=True)]
    return replace(suspects, columns=["rank", "previous rank", *suspects.columns[1:]], rows=rows)


def _changes(ranking: ParquetTable, previous: ParquetTable) -> ReportSection:
    top = min(_TOP, max(_LEAST_TOP, len(ranking) // 10), len(ranking))
    entered, left = _moved(ranking, previous, top), _moved(previous, ranking, top)
    unseen = sum(row[-1] is None for row in entered)
    summary = f"The first {top:,} are those of the list that this one replaces."
    if entered:
        summary = (
            f"Of the first {top:,}, {len(entered):,} were not among them in the list that this one "
            f"replaces, and {unseen or 'none'} of those were absent from it altogether."
        )
    tables = [
        Table(f"{heading} the first {top:,}", columns, rows[:_SHOWN], _note(len(rows)))
        for heading, columns, rows in (
            ("Entered", ["rank", "id", "score", "previous rank"], entered),
            ("Left", ["previous rank", "id", "previous score", "rank"], left),
        )
        if rows
    ]
    tiles = {f"new in the first {top:,}": cell_text(len(entered))}
    return ReportSection("changes", "Since the last list", tables, summary, tiles=tiles)


def _moved(ours: ParquetTable, theirs: ParquetTable, top: int) -> list[list[Cell]]:
    """Those at the top of our list but not of theirs: rank, id, score, and their rank."""
    rows = ours.read(range(top))
    facts = zip(
        rows["rank"].to_pylist(),
        parties(rows),
        rows["score"].to_pylist(),
        ranks_in(theirs, rows).to_pylist(),
        strict=True,
    )
    return [
        [rank, party.name, round(score, 4), other]
        for rank, party, score, other in facts
        if other is None or other > top
    ]


def _note(count: int) -> str:
    shown = f"The first {_SHOWN} of {count:,}. " if count > _SHOWN else ""
    return f"{shown}A dash means that it is not on that list."
