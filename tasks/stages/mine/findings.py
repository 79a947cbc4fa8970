"""What the mine stage shows."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.job import MOTIF, MiningJob, Query
from graphmill.engines.mining.pattern import MAX_VERTICES, Pattern, shape_name
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.findings import Cell, Diagram, Finding, Table
from graphmill.tasks.stages.mine.frequent import pattern_text
from graphmill.tasks.stages.mine.resident import Labels

if TYPE_CHECKING:
    from graphmill.engines.mining.estimate import Interval

_TOP_VERTICES = 10
_MOST_RANKINGS = 4
_MOST_DIAGRAMS = 24
_MOST_ROWS = 40


def counts(job: MiningJob, totals: Mapping[str, int], labels: Labels | None) -> Iterator[Finding]:
    patterns = [answer for answer in job.queries if not answer.name.startswith(MOTIF)]
    motifs = [answer for answer in job.queries if answer.name.startswith(MOTIF)]
    if patterns:
        rows: list[list[Cell]] = [[a.name, _kind(a), totals[a.name]] for a in patterns]
        loose = not all(answer.induced for answer in patterns)
        note = "An edge-induced match may have further edges among its vertices." if loose else ""
        yield Table("Pattern counts", ("pattern", "matched as", "count"), rows, note)
    if motifs:
        whole = max(sum(totals[answer.name] for answer in motifs), 1)
        rows = [
            [a.name.removeprefix(MOTIF), totals[a.name], totals[a.name] / whole] for a in motifs
        ]
        title = f"Connected induced subgraphs of {motifs[0].pattern.size} vertices"
        note = "A set of vertices counts once, as the shape that all its edges form."
        yield Table(title, ("motif", "count", "share"), rows, note, units={"share": "share"})
    for answer in job.queries[:_MOST_DIAGRAMS]:
        if answer.pattern.size <= MAX_VERTICES:
            yield _diagram(answer.name, answer.pattern, labels, f"{totals[answer.name]:,} matches")


def estimates(
    job: MiningJob, intervals: Mapping[str, "Interval"], sampled: int, seconds: float
) -> Iterator[Finding]:
    yield Table(
        "Estimated counts",
        ("pattern", "estimate", "95% from", "to"),
        [[name, found.value, found.low, found.high] for name, found in intervals.items()],
        f"From {sampled:,} of {job.chunks:,} chunks. "
        f"The exact count should take about {_duration(seconds)} on the same workers.",
    )


def top_vertices(
    loaded: StoredGraph, columns: Mapping[str, NDArray[np.int64]]
) -> Iterator[Finding]:
    for name, values in islice(columns.items(), _MOST_RANKINGS):
        best = np.argsort(-values, kind="stable")[:_TOP_VERTICES].tolist()
        if rows := [(loaded.vertex_name(i), int(values[i])) for i in best if values[i]]:
            yield Table(
                f"Vertices in most matches of {name}", ("vertex", "matches"), rows, headline=False
            )


def frequent(found: Mapping[Pattern, int], labels: Labels, least: int) -> Iterator[Finding]:
    by_size: dict[int, list[Pattern]] = {}
    for pattern in found:
        by_size.setdefault(len(pattern.edges), []).append(pattern)
    shown = [p for level in by_size.values() for p in level[: _MOST_ROWS // len(by_size)]]
    yield Table(
        "Frequent patterns",
        ("edges", "shape", "pattern", "support"),
        [[len(p.edges), shape_name(p) or "", pattern_text(p, labels), found[p]] for p in shown],
        f"{len(found):,} patterns have a support of {least:,} or more."
        + " These are the best supported of each size." * (len(shown) < len(found)),
    )
    for pattern in [p for level in by_size.values() for p in level[:2]]:
        title = shape_name(pattern) or str(pattern)
        yield _diagram(f"frequent {title}", pattern, labels, f"support {found[pattern]:,}")


def _kind(answer: Query) -> str:
    return "vertex-induced" if answer.induced else "edge-induced"


def _diagram(title: str, pattern: Pattern, labels: Labels | None, note: str) -> Diagram:
    names = [labels.names[code] for code in pattern.labels] if labels else []
    return Diagram(title, names or [str(v) for v in range(pattern.size)], pattern.edges, note)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
