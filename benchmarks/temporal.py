"""Mining in time order.

motifs   the 36 motifs of a Parquet file of `src`, `dst` and `time` in seconds, beside the peers
cycles   the whole command for cycles of 2 to 5 steps, on generated transfers with hubs

The peers break ties each in its own way. So they are timed on the file as it is, and their counts
are compared with ours on its events of distinct times.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks.harness import (
    Disagreements,
    Table,
    Timing,
    best_of,
    describe_machine,
    run_graphmill,
    timed,
)
from benchmarks.peers import temporal as peers
from benchmarks.ratios import record
from graphmill.engines.mining.pattern import parse_arcs
from graphmill.engines.mining.temporal.counter import EventCounter
from graphmill.engines.mining.temporal.events import EventGraph, Rows
from graphmill.engines.mining.temporal.job import plan_motif_job
from graphmill.engines.mining.temporal.motifs import motif_names
from graphmill.engines.mining.temporal.timelines import timelines_of

Events = NDArray[np.int64]  # rows of src, dst and seconds, in time order
Peer = Callable[[Path, int, int], peers.Counted]

WINDOWS = {"1h": 3600, "1d": 86400}
DAY, DAYS = 86400, 90
# An account's share of the transfers falls as its rank to this power, for senders and receivers.
SKEW = 0.6
TRANSFERS_PER_ACCOUNT = 20
PLANTED = 100


def our_motifs(events: Events, window: int, options: argparse.Namespace) -> tuple[Timing, Timing]:
    """The counting, and the building of the lists."""
    src, dst, time = (np.ascontiguousarray(column) for column in events.T)
    vertices = int(events[:, :2].max()) + 1

    def prepare() -> EventGraph:
        graph = EventGraph(vertices, src, dst, time, (Rows.OUT, Rows.IN))
        timelines_of(graph)
        return graph

    prepare()
    prepared = best_of(options.runs, lambda: timed(prepare))
    job = plan_motif_job(window, vertices, len(events))
    counter = EventCounter(job, prepared.answer, threads=options.threads)
    count = partial(timed, lambda: job.totals(counter.run(range(job.chunks))))
    return best_of(options.runs, count), prepared


def _as_text(events: Events, file: Path) -> Path:
    # FAST reads the last line twice if a newline follows it.
    file.write_text("\n".join(f"{src} {dst} {time}" for src, dst, time in events.tolist()))
    return file


def _places(peer: Peer, file: Path) -> dict[str, int]:
    """Where the peer reports each motif, found by giving it the nth motif n times."""
    names = motif_names()
    copies = [name for number, name in enumerate(names, 1) for _ in range(number)]
    rows = [
        (3 * copy + tail, 3 * copy + head, 3 * copy + step)
        for copy, name in enumerate(copies)
        for step, (tail, head, _) in enumerate(parse_arcs(name))
    ]
    counts = peer(_as_text(np.array(rows), file), 2, 1)[1]
    return {name: counts.index(number) for number, name in enumerate(names, 1)}


def motifs(options: argparse.Namespace, wrong: Disagreements) -> None:
    rows = pq.read_table(options.events, columns=["src", "dst", "time"]).sort_by("time")
    events = np.column_stack([column.to_numpy() for column in rows.columns]).astype(np.int64)
    events = events[events[:, 0] != events[:, 1]][: options.first]
    distinct = events[np.diff(events[:, 2], prepend=-1) > 0]
    given = {"FAST": (peers.fast, options.fast), "Raphtory": (peers.raphtory, options.raphtory)}
    rivals = {name: partial(run, path) for name, (run, path) in given.items() if path}
    file, untied = (options.work / name for name in ("events.txt", "distinct.txt"))
    _as_text(events, file), _as_text(distinct, untied)
    places = {name: _places(peer, options.work / "probe.txt") for name, peer in rivals.items()}
    table = Table(
        f"{options.events.stem}, {len(events):,} events: seconds of counting, without anyone's "
        f"preparation. {describe_machine(options.threads)}",
        {"within": 6, "ours": 8, "our preparation": 0, "our command": 0}
        | {title: 8 for name in rivals for title in (name, f"{name} / ours")},
    )
    for label, window in WINDOWS.items():
        ours, prepared = our_motifs(events, window, options)
        expected, cells = our_motifs(distinct, window, options)[0].answer, []
        for name, peer in rivals.items():
            # A peer may be faster on one thread than on several.
            runs = (partial(peer, file, window, threads) for threads in {1, options.threads})
            timings = [best_of(options.runs, lambda run=run: Timing(*run())) for run in runs]  # type: ignore[misc]
            theirs = min(timings, key=lambda timing: timing.seconds)
            record(f"temporal motifs within {label}", name, theirs, ours.seconds)
            cells += [str(theirs), theirs.against(ours.seconds)]
            counts = peer(untied, window, 1)[1]
            if differing := [m for m, at in places[name].items() if counts[at] != expected[m]]:
                wrong.append(f"within {label}: {name} differs on {', '.join(differing)}")
        flags = ["--time-format", "seconds", "--temporal-motifs", "--within", label]
        command = best_of(options.runs, partial(_mine, options.events, flags, options.threads))
        table.row(label, ours, prepared, command, *cells)


def _mine(file: Path, flags: list[str], threads: int) -> Timing:
    """The whole command, from an empty store."""
    with tempfile.TemporaryDirectory() as store:
        flags = ["--directed", "--time", "time", *flags, "--store", store]
        return timed(
            lambda: run_graphmill("mine", file, *flags, "--threads", threads, "--workers", 1)
        )


def transfers(count: int, skew: float = SKEW, seed: int = 0) -> pa.Table:
    """Transfers at random seconds of 90 days, in no order. The same accounts are hubs both ways."""
    draw, accounts = np.random.default_rng(seed), max(count // TRANSFERS_PER_ACCOUNT, 2)
    names = draw.permutation(accounts).astype(np.int32)
    src, dst = names[(accounts * draw.random((2, count)) ** (1 / (1 - skew))).astype(np.int32)]
    return pa.table({"src": src, "dst": dst, "time": draw.integers(DAYS * DAY, size=count)})


def _planted(first_account: int) -> pa.Table:
    """Rings of new accounts, of each length. Half close just inside 7 days, and half just after."""
    rows, account = [], first_account
    for steps in range(2, 6):
        for late in [0, 1] * PLANTED:
            times = [*range(steps - 1), 7 * DAY + late]
            rows += [(account + n, account + (n + 1) % steps, t) for n, t in enumerate(times)]
            account += steps
    return pa.table(list(np.array(rows).T), names=["src", "dst", "time"])


def _two_step_cycles(rows: pa.Table) -> int:
    """By sorting, as a check that shares nothing with the engine."""
    src, dst, time = (rows[name].to_numpy().astype(np.int64) for name in ("src", "dst", "time"))
    src, dst, time = (column[src != dst] for column in (src, dst, time))
    _, pair = np.unique(np.minimum(src, dst) << 32 | np.maximum(src, dst), return_inverse=True)
    sent = np.sort((2 * pair + (src < dst)) << 32 | time)
    back = np.sort((2 * pair + (src > dst)) << 32 | time)
    return int(
        (sent.searchsorted(back + 7 * DAY, "right") - sent.searchsorted(back, "right")).sum()
    )


def cycles(options: argparse.Namespace, wrong: Disagreements) -> None:
    file = options.work / f"transfers-{options.transfers}-{options.skew}.parquet"
    if not file.exists():
        rows = transfers(options.transfers, options.skew)
        rings = _planted(options.transfers).cast(rows.schema)
        pq.write_table(pa.concat_tables([rows, rings]), file)
    names = [f"directed-{steps}-cycle" for steps in range(2, 6)]
    cases = {
        "cycles of 2 to 5 steps": names,
        "scatter-gather": ["scatter-gather"],
        "fans of 5, in and out": ["5-fan-in", "5-fan-out"],
    }
    rows = pq.read_table(file)
    table = Table(
        f"{len(rows):,} generated transfers in {DAYS} days, of which the largest account sends "
        f"{np.bincount(rows['src'].to_numpy()).max():,}: seconds for matches within 7 days. "
        f"{describe_machine(options.threads)}",
        {"patterns": 22, "command": 8, "matches": 40},
    )
    for case, patterns in cases.items():
        flags = ["--time-format", "seconds", "--within", "7d"]
        flags += [word for pattern in patterns for word in ("--pattern", pattern)]
        run = best_of(options.runs, partial(_mine, file, flags, options.threads))
        counts = run.answer["metrics"]["counts"]
        table.row(case, run, "; ".join(f"{count:,}" for count in counts.values()))
        if patterns is names and min(counts.values()) < PLANTED:
            wrong.append(f"{PLANTED} cycles of each length were planted, and {counts} found")
        if patterns is names and counts[names[0]] != (pairs := _two_step_cycles(rows)):
            wrong.append(f"{names[0]}: ours {counts[names[0]]}, by sorting {pairs}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("section", choices=("motifs", "cycles"))
    add("events", nargs="?", type=Path, help="for motifs: the Parquet file")
    add("--work", type=Path, required=True, help="keeps generated and converted events")
    add("--threads", type=int, default=2, help="on every side (default: 2)")
    add("--runs", type=int, default=3, help="the best of this many counts (default: 3)")
    add("--first", type=int, help="for motifs: count only this many events")
    add("--fast", type=Path, help="FAST's checkout, built with OpenMP")
    add("--raphtory", type=Path, help="a Python that has Raphtory")
    add("--transfers", type=int, default=20_000_000, help="for cycles (default: 20M)")
    add("--skew", type=float, default=SKEW, help=f"from 0 to under 1 (default: {SKEW})")
    options, wrong = parser.parse_args(), Disagreements()
    if options.section == "motifs" and not options.events:
        parser.error("motifs needs a file of events")
    options.work.mkdir(parents=True, exist_ok=True)
    (motifs if options.section == "motifs" else cycles)(options, wrong)
    wrong.finish()


if __name__ == "__main__":
    main()
