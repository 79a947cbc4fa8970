"""What the mine stage shows."""

from collections.abc import Iterator, Mapping, Sequence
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

TOP_VERTICES = 10
MAX_RANKINGS = 4
_MAX_DIAGRAMS = 24
_MAX_ROWS = 40


def counts(job: MiningJob, totals: Mapping[str, int], labels: Labels | None) -> Iterator[Finding]:
    patterns = [query for query in job.queries if not query.name.startswith(MOTIF)]
    motifs = [query for query in job.queries if query.name.startswith(MOTIF)]
    if patterns:
        rows: list[list[Cell]] = [[q.name, _kind(q), totals[q.name]] for q in patterns]
        induced = all(query.induced for query in patterns)
        note = "" if induced else "An edge-induced match may have further edges among its vertices."
        yield Table("Pattern counts", ("pattern", "matched as", "count"), rows, note)
    if motifs:
        whole = max(sum(totals[query.name] for query in motifs), 1)
        rows = [
            [q.name.removeprefix(MOTIF), totals[q.name], totals[q.name] / whole] for q in motifs
        ]
        title = f"Connected induced subgraphs of {motifs[0].pattern.size} vertices"
        note = "A set of vertices counts once, as the shape that all its edges form."
        yield Table(title, ("motif", "count", "share"), rows, note, units={"share": "share"})
    for query in job.queries[:_MAX_DIAGRAMS]:
        if query.pattern.size <= MAX_VERTICES:
            yield _diagram(query.name, query.pattern, labels, f"{totals[query.name]:,} matches")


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
    for name, values in islice(columns.items(), MAX_RANKINGS):
        best = np.argsort(-values, kind="stable")[:TOP_VERTICES].tolist()
        yield from top_table(loaded, name, [(vertex, int(values[vertex])) for vertex in best])


def top_table(loaded: StoredGraph, name: str, best: Sequence[tuple[int, int]]) -> Iterator[Finding]:
    """`best` holds vertices with their counts, highest first."""
    if found := {vertex: count for vertex, count in best if count}:
        rows = list(zip(loaded.vertex_names(list(found)), found.values(), strict=True))
        title = f"Vertices in most matches of {name}"
        yield Table(title, ("vertex", "matches"), rows, headline=False)


def frequent(found: Mapping[Pattern, int], labels: Labels, min_support: int) -> Iterator[Finding]:
    by_size: dict[int, list[Pattern]] = {}
    for pattern in found:
        by_size.setdefault(len(pattern.edges), []).append(pattern)
    shown = [p for level in by_size.values() for p in level[: _MAX_ROWS // len(by_size)]]
    yield Table(
        "Frequent patterns",
        ("edges", "shape", "pattern", "support"),
        [[len(p.edges), shape_name(p) or "", pattern_text(p, labels), found[p]] for p in shown],
        f"{len(found):,} patterns have a support of {min_support:,} or more."
        + (" These are the best supported of each size." if len(shown) < len(found) else ""),
    )
    for pattern in [p for level in by_size.values() for p in level[:2]]:
        title = shape_name(pattern) or str(pattern)
        yield _diagram(f"frequent {title}", pattern, labels, f"support {found[pattern]:,}")


def _kind(query: Query) -> str:
    return "vertex-induced" if query.induced else "edge-induced"


def _diagram(title: str, pattern: Pattern, labels: Labels | None, note: str) -> Diagram:
    names = [labels.names[code] for code in pattern.labels] if labels else []
    return Diagram(title, names or [str(v) for v in range(pattern.size)], pattern.edges, note)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
