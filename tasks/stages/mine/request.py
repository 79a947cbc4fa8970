"""What a run asks for, read against its graph, and what each part of the work hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.mine import split_window
from graphmill.configs.times import MICROSECOND, age
from graphmill.engines.mining.job import MiningJob
from graphmill.engines.mining.pattern import Pattern, parse_pattern
from graphmill.engines.mining.temporal.pattern import TimedPattern, parse_timed
from graphmill.tasks.data.lookup import find_vertex
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Finding
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.resident import Labels


@dataclass(frozen=True)
class MiningRequest:
    """Patterns are under their names as the user wrote them."""

    static: dict[str, Pattern]
    timed: dict[str, TimedPattern]
    labels: Labels | None
    around: tuple[int, ...]


@dataclass
class Mined:
    """The patterns with times and those without are counted apart, and share these results."""

    metrics: dict[str, Any] = field(default_factory=lambda: {"counts": {}})
    shown: list[Finding] = field(default_factory=list)
    jobs: list[MiningJob] = field(default_factory=list)
    totals: list[int] = field(default_factory=list)  # of the jobs' queries, in order
    columns: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    on_gpu: bool = False

    def add_job(self, job: MiningJob, totals: dict[str, int], chunks: int, reused: int) -> None:
        self.jobs.append(job)
        self.totals += totals.values()
        for name, count in (("chunks", chunks), ("chunks_reused", reused)):
            self.metrics[name] = self.metrics.get(name, 0) + count


def microseconds(window: str) -> int:
    return age(window) // MICROSECOND


def read_request(context: Context) -> MiningRequest:
    settings, loaded = context.settings.mine, context.graph
    labelled = settings.uses_labels and "labels" in loaded.tables
    labels = resident.read_labels(loaded) if labelled else None
    if settings.frequent and not labels:
        raise InputError("mine: --frequent needs vertex labels; give a node table with --nodes")
    names = labels.names if labels else ()
    static = {
        text: parse_pattern(split_window(text)[0], names) for text in settings.static_patterns()
    }
    timed = {
        text: parse_timed(
            split_window(text)[0], microseconds(window), names, equal_times=settings.equal_times
        )
        for text, window in settings.windows().items()
    }
    if settings.uses_events:
        _require_events(context, timed)
    _require_direction(context, with_arrows(context, static))
    around = {
        find_vertex(context, name, settings.around_side, "--around", "--around-side")
        for name in settings.around
    }
    return MiningRequest(static, timed, labels, tuple(sorted(around)))


def with_arrows(context: Context, static: Mapping[str, Pattern]) -> list[str]:
    """The parts of a request without times that read directions, as a message names them."""
    settings = context.settings.mine
    flags = {"--triads": settings.triads, "--by-direction": settings.by_direction}
    patterns = [f"the pattern {name!r}" for name, pattern in static.items() if pattern.directed]
    return patterns + [flag for flag, is_given in flags.items() if is_given]


def _require_events(context: Context, timed: dict[str, TimedPattern]) -> None:
    settings, loaded = context.settings.mine, context.graph
    directed = [f"the pattern {name!r}" for name, p in timed.items() if p.shape.directed]
    directed += ["--temporal-motifs"] if settings.temporal_motifs else []
    needs_direction = directed and not loaded.directed
    if not loaded.has_events:
        what = "--within" if settings.within else f"the pattern {next(iter(timed))!r}"
        raise InputError(
            f"mine: {what} needs the edges' times, and the graph was loaded without any; name "
            f"their column with --time{', and add --directed' if needs_direction else ''}"
        )
    _require_direction(context, directed)


def _require_direction(context: Context, needed_by: Sequence[str]) -> None:
    if needed_by and not context.graph.directed:
        raise InputError(
            f"mine: {needed_by[0]} needs a directed graph, and this one was loaded as "
            "undirected; add --directed"
        )
