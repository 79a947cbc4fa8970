"""Patterns in time order, and the temporal motifs: plan, count, and list as asked."""

from itertools import chain

from graphmill.engines.mining.job import MiningJob, PartialCounts
from graphmill.engines.mining.temporal.counter import as_ranked
from graphmill.engines.mining.temporal.events import EventGraph, entries_per_event
from graphmill.engines.mining.temporal.explain import describe_timed
from graphmill.engines.mining.temporal.job import plan_motif_job, plan_timed_job, rows_read
from graphmill.engines.mining.temporal.listing import plan_timed_listing
from graphmill.engines.mining.temporal.plan import TimedPlan
from graphmill.engines.mining.temporal.source import timed_source
from graphmill.engines.mining.temporal.timelines import timelines_of
from graphmill.tasks.data.footprints import require_room
from graphmill.tasks.runtime.clock import Clock
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.stages.mine import timed_findings
from graphmill.tasks.stages.mine.counting import count_chunks
from graphmill.tasks.stages.mine.events import EventInput
from graphmill.tasks.stages.mine.matches import write_matches
from graphmill.tasks.stages.mine.mining import MiningRun
from graphmill.tasks.stages.mine.request import Mined, MiningRequest, microseconds

# An event as it is read and ranked, an entry of a list, and a weight in either.
_EVENT_BYTES, _ENTRY_BYTES, _WEIGHT_BYTES = 24, 12, 8
_VERTEX_BYTES = 64
# The census keeps each event at both its ends, in its pair's list, and in a hash table of pairs.
_CENSUS_BYTES = 72
_SAMPLED_TIMES = 4096


class TimedRun:
    """The constructor plans, and refuses what cannot be done. It reads no events."""

    def __init__(self, context: Context, request: MiningRequest) -> None:
        self._context, self._request = context, request
        settings, loaded, around = context.settings.mine, context.graph, bool(request.around)
        size = loaded.vertices, loaded.edges + int(loaded.metrics["duplicates"])
        self._job = plan_timed_job(
            request.timed, *size, per_vertex=settings.per_vertex, around=around
        )
        self._census = None
        if settings.temporal_motifs and settings.within:
            self._census = plan_motif_job(microseconds(settings.within), *size)
        self._listings = {
            name: plan_timed_listing(pattern, around=around)
            for name, pattern in (request.timed if settings.list else {}).items()
        }
        census = self._census.terms if self._census else ()
        rows = rows_read(chain(self._job.terms, census, *self._listings.values()))
        self._inputs = EventInput(
            loaded,
            labelled=bool(request.labels),
            gpu=False,
            around=request.around,
            rows=rows,
            weights=bool(self._listings),
        )
        weight = _WEIGHT_BYTES if self._listings and loaded.weighted else 0
        each = _EVENT_BYTES + weight + entries_per_event(rows) * (_ENTRY_BYTES + weight)
        each += _CENSUS_BYTES if self._census else 0
        require_room(
            context,
            f"mine: matching {size[1]:,} events in time order",
            each * size[1] + _VERTEX_BYTES * loaded.vertices,
            "load a shorter stretch of time, with --since and --until",
        )

    def mine(self, mined: Mined) -> None:
        context, inputs = self._context, self._inputs
        if context.cluster.device == "gpu":
            context.note("patterns in time order have no GPU kernels, so they run on the CPU")
        try:
            with Clock(context.seconds).timed("prepare"):
                graph = inputs.graph()
                if self._census:
                    timelines_of(graph)
            self._note_whole_days(graph)
            mining = MiningRun(context, inputs, as_ranked(graph))
            if self._request.timed:
                self._patterns(mining, mined)
            if self._census:
                totals = _count(mining, self._census, mined)[1]
                mined.metrics["temporal_motifs"] = totals
                mined.shown += timed_findings.motifs(totals, context.settings.mine)
            mining.release()
        finally:
            inputs.release()
        if context.settings.mine.explain:
            self._explain(mined)

    def _note_whole_days(self, graph: EventGraph) -> None:
        settings = self._context.settings.mine
        is_ordered = any(not pattern.is_fan for pattern in self._request.timed.values())
        if settings.within and is_ordered and not settings.equal_times:
            sample = graph.times[:: len(graph.times) // _SAMPLED_TIMES + 1]
            if len(sample) and not (sample % microseconds("1d")).any():
                self._context.note(
                    "the times look like whole days, so no two steps of a match can fall on one "
                    "day; --equal-times allows that"
                )

    def _patterns(self, mining: MiningRun, mined: Mined) -> None:
        context, job = self._context, self._job
        counts, totals = _count(mining, job, mined)
        mined.metrics["counts"] |= totals
        mined.shown += timed_findings.counts(self._request, totals, context.settings.mine)
        if job.per_vertex:
            mined.columns |= job.vertex_counts(counts, mining.graph)
        if self._listings:
            mined.metrics["listed"] = write_matches(mining, self._listings, totals)
            mined.shown += timed_findings.first_matches(context.draft.table("matches"))

    def _explain(self, mined: Mined) -> None:
        terms, lines = self._job.terms, list[str]()
        for query in self._job.queries:
            own = [term for term, uses in zip(terms, query.coefficients, strict=True) if uses]
            lines += describe_timed(query.name, self._request.timed[query.name], own)
        if self._census:
            lines.append("temporal motifs: windows slide over each vertex and each triangle")
        plans = [t for t in chain(terms, *self._listings.values()) if isinstance(t, TimedPlan)]
        for number, source in enumerate(dict.fromkeys(map(timed_source, plans)), 1):
            file = self._context.draft.attach(f"source/E{number}.py", source.encode())
            mined.metrics["source_folder"] = file.rpartition("/")[0]
        mined.metrics["plan"] = "\n".join(filter(None, [mined.metrics.get("plan"), *lines]))
        note = "The generated source is in the output's `source` folder." if plans else ""
        mined.shown.append(Table("Plan in time order", ("step",), [[line] for line in lines], note))


def _count(mining: MiningRun, job: MiningJob, mined: Mined) -> tuple[PartialCounts, dict[str, int]]:
    counts, _, reused = count_chunks(mining, job, range(job.chunks))
    totals = job.totals(counts)
    mined.add_job(job, totals, job.chunks, reused)
    return counts, totals
