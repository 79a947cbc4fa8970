"""`--significance`: the counts beside those of degree-preserving rewirings of the graph."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from time import perf_counter
from typing import Any

import pyarrow as pa

from graphmill.engines.graph import Graph
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.job import MiningJob, distinct_name
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.rewiring import SWAPS_PER_EDGE, Significance, adapted, rewired
from graphmill.engines.stopping import on_stoppable_threads
from graphmill.tasks.runtime.findings import Chart, Finding, Table
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.gpu import has_gpu_terms, split_by_device
from graphmill.tasks.stages.mine.mining import MiningRun
from graphmill.tasks.stages.mine.resident import MiningInput

_SWAP_SECONDS = 6e-8
_PIECE_SECONDS = 1.0
# What one rewiring holds at its peak: the set of edges, the new graph, and its ranked rows.
_EDGE_BYTES, _VERTEX_BYTES = 130, 200
_MAX_ROWS, _MAX_BARS = 40, 16

Totals = dict[str, int]


def assess_significance(
    mining: MiningRun, patterns: Mapping[str, Pattern], totals: Mapping[str, int]
) -> tuple[dict[str, Any], list[Finding]]:
    """Write the table for the queries counted in `totals`, and give metrics and findings."""
    context, rounds = mining.context, mining.context.settings.mine.significance
    assert rounds is not None
    with context.timed("compile"):
        job = mining.plan(patterns)
    samples = _count_rewirings(mining, job, rounds)
    found = {
        distinct_name(name, patterns): Significance.of(
            totals[name], [sample[name] for sample in samples]
        )
        for name in (query.name for query in job.queries)
    }
    context.draft.write("significance", _table(found))
    metrics = {"significance": {name: asdict(row) for name, row in found.items()}}
    return metrics | {"rewirings": rounds}, list(_findings(found, rounds))


def _count_rewirings(mining: MiningRun, job: MiningJob, rounds: int) -> list[Totals]:
    """Each rewiring depends only on the seed and its number. Finished ones are checkpoints."""
    context, loaded = mining.context, mining.inputs.loaded
    checkpoint = f"rewirings-{job.fingerprint}"
    done: dict[int, Totals] = dict(json.loads(context.checkpoints.get(checkpoint) or "[]"))
    if done:
        context.note(f"resuming with {len(done)} of {rounds} rewirings counted")
    waiting = [number for number in range(rounds) if number not in done]

    each = loaded.edges * SWAPS_PER_EDGE * _SWAP_SECONDS + context.seconds["kernel"] + 1e-3
    pool = mining.pool(each * len(waiting))
    need = _EDGE_BYTES * loaded.edges + _VERTEX_BYTES * loaded.vertices + 1
    fitting = max(context.cluster.room("numba", driver=pool.client is None) // need - 1, 1)
    threads = min(pool.threads, fitting)
    share = len(waiting) // (4 * pool.workers * threads)
    size = threads * max(min(int(_PIECE_SECONDS / each), share), 1)
    pieces = [waiting[start : start + size] for start in range(0, len(waiting), size)]

    with context.timed("rewire"), context.progress("rewiring", rounds, len(done)) as advance:
        due = perf_counter() + _PIECE_SECONDS
        shared = mining.inputs, job, context.settings.seed, threads
        for piece, counted in pool.map(_count_piece, pieces, *shared):
            done |= counted
            if perf_counter() >= due:
                context.checkpoints.put(checkpoint, json.dumps(list(done.items())).encode())
                due = perf_counter() + _PIECE_SECONDS
            advance(len(piece))
    return [done[number] for number in range(rounds)]


def _count_piece(
    numbers: list[int], inputs: MiningInput, job: MiningJob, seed: int, threads: int
) -> dict[int, Totals]:
    """A rewiring cannot be split, so each thread takes whole ones. They take turns at a GPU."""
    given, labels = resident.as_loaded(inputs.loaded), inputs.label_codes()
    # Swapping arcs parts mutual pairs, which would give a pattern without arrows more edges.
    parts = [
        (given if directed else given.undirected(), job.only(queries))
        for directed in (False, True)
        if (queries := [query for query in job.queries if query.pattern.directed == directed])
    ]
    waiting = iter(numbers)
    counted: dict[int, Totals] = {number: {} for number in numbers}

    def count(graph: Graph, part: MiningJob, number: int) -> Totals:
        random = rewired(graph, seed, number, bipartite=inputs.loaded.bipartite)
        ranked, totals = RankedGraph.of(random, labels, directed=graph.directed), Totals()
        part = adapted(part, ranked)
        for own in split_by_device(part) if inputs.gpu else [part]:
            if inputs.gpu and has_gpu_terms(own):
                with resident.in_use:
                    totals |= _totals(own, ranked, gpu=True)
            else:
                totals |= _totals(own, ranked, gpu=False)
        return totals

    def work(_: int) -> None:
        for number in waiting:
            for graph, part in parts:
                counted[number] |= count(graph, part, number)

    on_stoppable_threads(work, threads)
    return counted


def _totals(job: MiningJob, graph: RankedGraph, *, gpu: bool) -> Totals:
    device = resident.upload(graph) if gpu else None
    return PatternCounter(job, graph, device=device).totals_on_this_thread()


def _table(found: Mapping[str, Significance]) -> pa.Table:
    counts = [row.count for row in found.values()]
    columns = {
        name: pa.array([getattr(row, name) for row in found.values()], pa.float64())
        for name in ("mean", "sd", "z", "p")
    }
    count = pa.array(counts, pa.int64()) if max(counts) < 2**63 else list(map(float, counts))
    return pa.table({"pattern": list(found), "count": count, **columns})


def _findings(found: Mapping[str, Significance], rounds: int) -> Iterator[Finding]:
    names = sorted(found, key=lambda name: -_surprise(found[name]))
    note = (
        f"Beside {rounds:,} random graphs in which every vertex keeps its degrees. "
        "z is blank where they all have the same count."
    )
    if len(names) > _MAX_ROWS:
        note += f" These are the {_MAX_ROWS} of {len(names)} that are furthest above chance."
    rows = [(name, found[name]) for name in names[:_MAX_ROWS]]
    yield Table(
        "Counts against chance",
        ("pattern", "count", "mean by chance", "sd", "z"),
        [[name, row.count, row.mean, row.sd, row.z] for name, row in rows],
        note,
    )
    scores = {name: z for name in names if (z := found[name].z) is not None}
    extreme = sorted(scores, key=lambda name: -abs(scores[name]))[:_MAX_BARS]
    if bars := [name for name in scores if name in extreme]:
        yield Chart(
            "Significance of each pattern",
            "pattern",
            "z-score",
            {"z-score": (bars, [scores[name] for name in bars])},
            "Above 0, a pattern is more common than the degrees alone explain.",
            kind="bar",
        )


def _surprise(row: Significance) -> float:
    """The z-score, which is infinite for a count that no rewiring has when they all agree."""
    if row.z is not None:
        return row.z
    excess = float(row.count) - row.mean
    return excess * float("inf") if excess else 0.0
