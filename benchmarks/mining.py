"""Pattern mining beside the C++ miners, and over workers.

kernels   each pattern's count, beside the peers whose paths are given
scaling   the whole command on 1 and on 2 workers, of one thread each
replay    measured chunk times, dealt to more workers than there are: a simulation
memory    each process's peak memory while the command loads a file and counts (Linux)
"""

import argparse
import heapq
import json
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.harness import (
    GRAPHMILL,
    Disagreements,
    Table,
    Timing,
    best_of,
    describe_machine,
    parser_for,
    run_graphmill,
    timed,
)
from benchmarks.peaks import watched
from benchmarks.peers.libraries import Library
from benchmarks.peers.miners import CENSUS, MINERS, fastest
from benchmarks.ratios import record
from graphmill.engines.mining.counter import PatternCounter
from graphmill.engines.mining.cpu.runners import cpu_runner
from graphmill.engines.mining.job import MiningJob, PartialCounts, plan_job
from graphmill.engines.mining.pattern import parse_pattern
from graphmill.engines.mining.ranked import RankedGraph

SMALL_PATTERNS = ("triangle", "4-clique", "5-clique", "diamond", "4-cycle")
# Two triangles joined by three edges.
PRISM = "0-1,1-2,2-0,3-4,4-5,5-3,0-3,1-4,2-5"
GROUPS = {"small": (*SMALL_PATTERNS, CENSUS), "general": ("house", "pentagon", PRISM)}
# These counts differ from GraphMini's as well as from ours. They give no ratio, and fail no run.
KNOWN_MISCOUNTS = {("graphset", "pentagon"), ("graphset", PRISM)}


def _shown(case: str) -> str:
    return "prism" if case == PRISM else case


def job_for(ranked: RankedGraph, case: str) -> MiningJob:
    if case == CENSUS:
        return plan_job(ranked, {}, motifs=4)
    return plan_job(ranked, {case: parse_pattern(case)})


def kernels(source: str, options: argparse.Namespace, wrong: Disagreements) -> None:
    dataset = Dataset(source, options.work, undirected=True)
    roots = {name: root.absolute() for name in MINERS if (root := getattr(options, name))}
    attempts = {
        (case, name): list(
            islice(MINERS[name](root, dataset, case, options.threads), options.attempts)
        )
        for case in options.patterns
        for name, root in roots.items()
    }
    RankedGraph.of(dataset.graph)
    prepare = best_of(options.runs, lambda: timed(lambda: RankedGraph.of(dataset.graph)))
    ranked = prepare.answer
    counters = {
        case: PatternCounter(job_for(ranked, case), ranked, threads=options.threads)
        for case in options.patterns
    }
    if options.prepare:
        return

    table = Table(
        f"{dataset}: kernel seconds. Our preparation takes {prepare} s; the peers' is left out.",
        {"pattern": 9, "count": 18, "ours": 7, "with preparation": 0}
        | dict.fromkeys(roots, 7)
        | {"fastest peer / ours": 0, "with ours prepared": 0, "that peer's attempt": 36},
    )
    ours: dict[str, Timing] = {}
    ratios = {}
    for case, counter in counters.items():
        timings, peers = [_count(counter, options.runs)], {}
        for name in roots:
            if tries := attempts[case, name]:
                peers[name] = fastest(tries, options.threads, options.runs, options.limit)
                # The machine's speed drifts, and a peer's best is spread over many seconds too.
                timings.append(_count(counter, options.runs))
        ours[case] = timing = min(timings, key=lambda each: each.seconds)
        cells = [str(peers[name][1]) if name in peers else "" for name in roots]
        for name, (label, peer) in list(peers.items()):
            if not peer.stopped and peer.answer != timing.answer:
                if (name, case) not in KNOWN_MISCOUNTS:
                    wrong.append(f"{case}: ours {timing.answer}, {name} ({label}) {peer.answer}")
                cells[list(roots).index(name)] += " (differs)"
                del peers[name]
        whole, verdict = timing.seconds + prepare.seconds, ["", "", ""]
        if peers:
            name, (label, best) = min(peers.items(), key=lambda peer: peer[1][1].seconds)
            ratios[case] = best.seconds / timing.seconds
            verdict = [best.against(timing.seconds), best.against(whole), f"{name}: {label}"]
            record(f"{dataset.name}, {_shown(case)}", name, best, timing.seconds)
            record(f"{dataset.name}, {_shown(case)}, with our ordering", name, best, whole)
        table.row(_shown(case), f"{sum(timing.answer):,}", timing, whole, *cells, *verdict)
    if set(SMALL_PATTERNS) <= set(ratios):
        mean = geometric_mean(ratios[case] for case in SMALL_PATTERNS)
        print(f"\nGeometric mean over {', '.join(SMALL_PATTERNS)}: {mean:.2f}x")
    if options.igraph and "triangle" in ours:
        _beside_igraph(dataset, ours["triangle"], prepare.seconds, options, wrong)


def _count(counter: PatternCounter, runs: int) -> Timing:
    job = counter.job
    timing = best_of(runs, lambda: timed(lambda: counter.run(range(job.chunks))))
    return Timing(timing.seconds, sorted(job.totals(timing.answer).values()))


def _beside_igraph(
    dataset: Dataset,
    ours: Timing,
    prepare: float,
    options: argparse.Namespace,
    wrong: Disagreements,
) -> None:
    with closing(
        Library("igraph", dataset, options.threads, options.runs, options.limit)
    ) as igraph:
        peer = igraph.run("transitivity", 0)
    degrees = dataset.graph.degrees
    wedges = int((degrees * (degrees - 1) // 2).sum())
    if not peer.stopped and (triangles := round(peer.answer * wedges / 3)) != ours.answer[0]:
        wrong.append(f"triangle: ours {ours.answer}, igraph {triangles}")
    record(f"{dataset.name}, triangle", "igraph", peer, ours.seconds)
    record(f"{dataset.name}, triangle, with our ordering", "igraph", peer, ours.seconds + prepare)
    print(
        f"\nigraph's transitivity_undirected takes {peer} s: {peer.against(ours.seconds)} our "
        f"triangles, and {peer.against(ours.seconds + prepare)} with our preparation."
    )


def _mine_command(source: str, case: str, store: str | Path, workers: int) -> list[str]:
    request = ["--motifs", "4"] if case == CENSUS else ["--pattern", case]
    cluster = ["--device", "cpu", "--workers", str(workers), "--threads", "1"]
    return ["mine", source, *request, "--store", str(store), *cluster]


def scaling(source: str, options: argparse.Namespace, wrong: Disagreements) -> None:
    store = options.work / "store"
    run_graphmill("load", source, "--store", store)
    ranked = RankedGraph.of(Dataset(source, options.work, undirected=True).graph)
    for case in options.patterns:
        PatternCounter(
            job_for(ranked, case), ranked
        )  # Compiled now, so that neither run pays for it.
        if options.prepare:
            continue
        columns = ["workers", "kernel seconds", "speed-up", "command seconds", "its speed-up"]
        title = f"{Path(source).name}, {_shown(case)}"
        table = Table(f"{title}, 1 thread a worker.", dict.fromkeys(columns, 0))
        runs = []
        for workers in (1, options.workers):
            # Otherwise the second run would map what the first had to prepare.
            for arrays in store.glob("load/*/arrays"):
                shutil.rmtree(arrays)
            command = [*_mine_command(source, case, store, workers), "--force"]
            runs.append(timed(partial(run_graphmill, *command)))
            first, kernel = (run.answer["seconds"]["kernel"] for run in (runs[0], runs[-1]))
            whole = runs[-1].seconds
            table.row(workers, kernel, f"{first / kernel:.2f}x", whole, runs[0].against(whole))
        title += f" on {options.workers} workers"
        record(f"{title}, kernel", "ours on 1 worker", Timing(first), kernel)
        record(f"{title}, whole command", "ours on 1 worker", runs[0], whole)
        one, many = (_counts(run.answer["metrics"]) for run in runs)
        if one != many:
            wrong.append(f"{case}: {one} on one worker, {many} on {options.workers}")


def _counts(metrics: dict[str, dict[str, int]]) -> dict[str, int]:
    return metrics.get("counts") or metrics["motifs"]


def makespan(seconds: Iterable[float], workers: int) -> float:
    """When the last chunk ends, if each goes to the first worker that is free."""
    free = [0.0] * workers
    for chunk in seconds:
        heapq.heapreplace(free, free[0] + chunk)
    return max(free)


def replay(source: str, options: argparse.Namespace, wrong: Disagreements) -> None:
    dataset, workers = Dataset(source, options.work, undirected=True), options.replay_workers
    ranked = RankedGraph.of(dataset.graph)
    columns = ["chunks", "measured seconds", "dealt as workers free up", "dealt in turn"]
    table = Table(
        f"{dataset}: SIMULATED speed-up on {workers} workers, from chunk times measured on one "
        "thread. Contiguous gives each worker one range of vertices, with equal numbers of arcs.",
        {"pattern": 9} | dict.fromkeys([*columns, "contiguous"], 0),
    )
    for case in options.patterns:
        job = job_for(ranked, case)
        counter = PatternCounter(job, ranked)
        if options.prepare:
            continue
        tallies = [counter.run(range(job.chunks)), _run_contiguous(job, ranked)]
        if job.totals(tallies[0]) != job.totals(tallies[1]):
            wrong.append(f"{case}: the two splits give different counts")
        dealt, ranges = map(_chunk_seconds, tallies)
        speed_ups = (
            sum(dealt) / makespan(dealt, workers),
            sum(dealt) / max(sum(dealt[worker::workers]) for worker in range(workers)),
            sum(ranges) / max(part.sum() for part in np.array_split(ranges, workers)),
        )
        table.row(_shown(case), job.chunks, sum(dealt), *(f"{ratio:.2f}x" for ratio in speed_ups))


def _run_contiguous(job: MiningJob, ranked: RankedGraph) -> PartialCounts:
    """The naive split, for comparison: ranges of roots with equal numbers of arcs."""
    runners, totals_only = [cpu_runner(term, ranked) for term in job.terms], np.empty(0, np.int64)
    arcs = np.arange(job.chunks + 1) * len(ranked.csr.targets) // job.chunks
    tally = PartialCounts()
    for chunk, (start, end) in enumerate(pairwise(np.searchsorted(ranked.csr.offsets[:-1], arcs))):
        started = perf_counter()
        roots = np.arange(start, end, dtype=np.uint32)
        tally.sums[chunk] = tuple(runner(roots, totals_only) for runner in runners)
        tally.seconds[chunk] = perf_counter() - started
    return tally


def _chunk_seconds(tally: PartialCounts) -> list[float]:
    return [seconds for _, seconds in sorted(tally.seconds.items())]


def memory(source: str, options: argparse.Namespace, wrong: Disagreements) -> None:
    for case in [] if options.prepare else options.patterns:
        with tempfile.TemporaryDirectory() as store:
            command = [*GRAPHMILL, *_mine_command(source, case, store, options.workers), "--json"]
            run = watched(command)
        counts = _counts(json.loads(run.output)["metrics"])
        found = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        table = Table(f"{Path(source).name}, {found}.", {"process": 8, "peak resident GB": 0})
        for number, peak in enumerate(run.peaks):
            table.row(f"child {number}" if number else "command", peak / 1e9)
        if options.expect is not None and list(counts.values()) != [options.expect]:
            wrong.append(f"{case}: ours {counts}, expected {options.expect}")


def main() -> None:
    sections = {section.__name__: section for section in (kernels, scaling, replay, memory)}
    parser = parser_for(__doc__, list(sections))
    add = parser.add_argument
    add(
        "--patterns",
        nargs="+",
        required=True,
        metavar="PATTERN",
        help=f"as graphmill takes them, or {CENSUS}, prism, or a group: "
        + "; ".join(f"{name} ({' '.join(cases)})" for name, cases in GROUPS.items()),
    )
    for name, miner in MINERS.items():
        add(f"--{name}", type=Path, metavar="CHECKOUT", help=miner.__doc__)
    add("--igraph", action="store_true", help="also time igraph beside triangle")
    add("--attempts", type=int, help="try only a peer's first N programs and vertex orders")
    add("--workers", type=int, default=2, help="for scaling and memory (default: 2)")
    add("--replay-workers", type=int, default=8, help="(default: 8)")
    add("--expect", type=int, metavar="COUNT", help="for memory: the right count")
    options = parser.parse_args()
    aliases = GROUPS | {"prism": (PRISM,)}
    options.patterns = [case for name in options.patterns for case in aliases.get(name, [name])]

    print(describe_machine(options.threads))
    wrong = Disagreements()
    for source in options.graphs:
        sections[options.section](source, options, wrong)
    wrong.finish()


if __name__ == "__main__":
    main()
