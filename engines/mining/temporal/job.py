"""Patterns of events as a mining job."""

from collections.abc import Iterable, Mapping, Sequence

from graphmill.engines.mining.job import MiningJob, Query
from graphmill.engines.mining.pattern import Pattern, parse_pattern
from graphmill.engines.mining.temporal.events import NO_LABEL, Rows
from graphmill.engines.mining.temporal.fans import Fans
from graphmill.engines.mining.temporal.motifs import TemporalMotif, motif_names
from graphmill.engines.mining.temporal.pattern import TimedPattern, bounded_window
from graphmill.engines.mining.temporal.plan import TimedPlan, plan_searches

TimedTerm = TimedPlan | Fans | TemporalMotif

# About the nanoseconds that one step of a term takes for each event.
_STEP_COST = 30.0
_CHUNK_COST, _MIN_CHUNKS, _MAX_CHUNKS = 1e8, 16, 1024


def plan_timed_job(
    patterns: Mapping[str, TimedPattern],
    vertices: int,
    events: int,
    *,
    per_vertex: bool = False,
    around: bool = False,
) -> MiningJob:
    """A plan needs only the graph's size, so the lists that it reads can be built afterwards."""
    requests = {
        name: (pattern.shape, _terms(pattern, per_vertex, around))
        for name, pattern in patterns.items()
    }
    return _assemble(requests, vertices, events, per_vertex)


def plan_motif_job(window: int, vertices: int, events: int) -> MiningJob:
    requests = {
        name: (parse_pattern(name), [TemporalMotif(False, name, bounded_window(window))])
        for name in motif_names()
    }
    return _assemble(requests, vertices, events, per_vertex=False)


def rows_read(terms: Iterable[object]) -> frozenset[Rows]:
    """The kinds of list that an `EventGraph` needs for these terms."""
    return frozenset(kind for term in terms if isinstance(term, TimedTerm) for kind in term.rows)


def _terms(pattern: TimedPattern, per_vertex: bool, around: bool) -> Sequence[TimedTerm]:
    centre_label, *far_labels = pattern.shape.labels or (NO_LABEL, NO_LABEL)
    if pattern.is_fan and len(set(far_labels)) == 1:
        kind = Rows.OUT if pattern.arcs[0].tail == 0 else Rows.IN
        size, window = len(pattern.arcs), pattern.window
        return [Fans(per_vertex, size, kind, window, centre_label, far_labels[0])]
    return plan_searches(pattern, per_vertex=per_vertex, around=around)


def _assemble(
    requests: Mapping[str, tuple[Pattern, Sequence[TimedTerm]]],
    vertices: int,
    events: int,
    per_vertex: bool,
) -> MiningJob:
    terms = tuple(dict.fromkeys(term for _, own in requests.values() for term in own))
    queries = tuple(
        Query(name, shape, False, tuple(int(term in own) for term in terms), 1)
        for name, (shape, own) in requests.items()
    )
    costs = tuple(_STEP_COST * events * _steps(term) for term in terms)
    chunks = min(max(int(sum(costs) / _CHUNK_COST), _MIN_CHUNKS), _MAX_CHUNKS)
    return MiningJob(queries, terms, costs, per_vertex, max(min(chunks, vertices), 1))


def _steps(term: TimedTerm) -> float:
    if isinstance(term, TimedPlan):
        return len(term.searches) * len(term.steps) / 2
    # The motifs share one census.
    return 1.0 if isinstance(term, Fans) else 4 / len(motif_names())
