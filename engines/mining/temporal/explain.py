"""The terms of a pattern of events, in words."""

from collections.abc import Iterator, Sequence

from graphmill.engines.mining.temporal.pattern import TimedPattern
from graphmill.engines.mining.temporal.plan import Kind, TimedPlan

_VERBS = {
    Kind.SCAN: "scan",
    Kind.COUNT: "count",
    Kind.PAIR: "look up",
    Kind.ARC_TABLE: "take from the root's table",
    Kind.PATH_TABLE: "take from the root's table",
    Kind.PATH_END: "with",
}


def describe_timed(name: str, pattern: TimedPattern, terms: Sequence[object]) -> Iterator[str]:
    plans = [term for term in terms if isinstance(term, TimedPlan)]
    if not plans:
        yield f"{name}: a formula over a window that slides along each centre's events"
        return
    yield f"{name}: a search for each place of the root"
    for plan in plans:
        for search in plan.searches:
            arcs = (pattern.arcs[number] for number in search.arcs)
            steps = (
                f"{_VERBS[step.kind]} {tail}{'->' if directed else '-'}{head}"
                for step, (tail, head, directed) in zip(plan.steps, arcs, strict=True)
            )
            yield f"    from {search.vertices[0]}: {', '.join(steps)}"
