"""A graph larger than any worker, from load to the report, beside the same run without a limit.

    python -m benchmarks.scale pipeline --work DIR [--vertices 8000000] [--memory-limit 1GB]
    python -m benchmarks.scale workers --work DIR [--vertices 2000000]

`pipeline` gives each stage's seconds and the peak resident memory of every kind of process, and
checks that the two runs agree. `workers` gives a worker's peak above its idle size, on 2 workers
and on 8. The graph has 16 edges and 32 features a vertex, and is made once in the work folder.
"""

import argparse
import json
import tempfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from benchmarks.harness import GRAPHMILL, Disagreements, Table, describe_machine, run_graphmill
from benchmarks.peaks import Watched, watched
from benchmarks.scale_graph import write_graph
from graphmill.configs import units
from graphmill.storage.files import Location
from graphmill.storage.parquet import ParquetTable

KINDS = ("driver", "workers", "others")
SETTINGS = {
    "mine": {"patterns": ["triangle"], "per_vertex": True},
    "traverse": {"algorithms": ["pagerank", "components"]},
    # Left to itself, a run with the memory for METIS would choose other parts.
    "partition": {"parts": 128, "method": "stream"},
    "approximate": {"approximation": "refresh"},
    "train": {"epochs": 3},
    "allreduce": {"enabled": False},
    "place": {"enabled": False},
}
METRICS = {
    "load": ["vertices", "edges", "duplicates", "labelled"],
    "mine": ["counts"],
    "approximate": ["rows_ratio"],
    "report": ["degrees"],
}
# Sums of floats in another order may differ by this much, and so turn a near tie between classes.
TOLERANCE = 1e-4
TURNED_TIES = 1e-4
# `--working-memory` for `workers`, in bytes a vertex: less than the whole graph needs, and enough
# for a share of it on 2 workers, so that what falls is the share and not a buffer.
ROOM_A_VERTEX = 160
_PARTS = ["--method", "stream", "--parts", "32", "--approximation", "refresh"]
# Each stage's flags, and whether it is given that room. A rank always holds only its own parts.
SHARED_STAGES = {
    "traverse": (["--algorithm", "pagerank", "--algorithm", "components"], True),
    "approximate": (_PARTS, True),
    "train": ([*_PARTS, "--epochs", "3"], False),
}


@dataclass(frozen=True)
class Run:
    """`peaks` has the most bytes that any one process held, by stage and by kind of process."""

    seconds: float
    summary: dict[str, Any]
    peaks: dict[str, dict[str, int]]

    @property
    def peak(self) -> int:
        return max(peak for by_kind in self.peaks.values() for peak in by_kind.values())


def kind_of(run: Watched, pid: int) -> str:
    if pid == run.samples[0].pid:
        return "driver"
    return "workers" if "multiprocessing.spawn" in run.commands.get(pid, "") else "others"


def run_pipeline(graph: Path, store: Path, options: argparse.Namespace, limit: str | None) -> Run:
    config = SETTINGS | {
        "store": str(store),
        "output": str(store / "results"),
        "load": {"graph": str(graph / "edges"), "nodes": str(graph / "nodes.parquet")},
        "cluster": {"workers": options.workers, "device": "cpu", "memory_limit": limit},
    }
    if limit and options.working_memory:
        config["cluster"]["working_memory"] = options.working_memory
    store.mkdir()
    (file := store / "job.yaml").write_text(yaml.safe_dump(config))
    run = watched([*GRAPHMILL, "run", str(file), "--json", *(f"--set={s}" for s in options.set)])
    summary = json.loads(run.output)
    # A stage lasts from the publishing of the one before it to its own.
    manifests = [store / name / s["key"] / "manifest.json" for name, s in summary["stages"].items()]
    created = [json.loads(manifest.read_text())["created"] for manifest in manifests]
    ends = [datetime.fromisoformat(time).timestamp() for time in created]
    peaks: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(KINDS, 0))
    names = [*summary["stages"], "export"]
    for time, pid, peak in run.samples:
        own, kind = peaks[names[bisect_left(ends, time)]], kind_of(run, pid)
        own[kind] = max(own[kind], peak)
    return Run(run.seconds, summary, peaks)


def differences(limited: Run, unlimited: Run) -> Iterator[str]:
    runs = limited.summary, unlimited.summary
    for stage, names in METRICS.items():
        for name in names if stage in limited.summary["stages"] else ():
            ours, theirs = (run["stages"][stage]["metrics"][name] for run in runs)
            if ours != theirs:
                yield f"{stage}'s {name}: {ours} under the limit, and {theirs} without"
    ours, theirs = (ParquetTable((Location.of(run["vertices"]),)) for run in runs)
    if (ours.schema, len(ours)) != (theirs.schema, len(theirs)):
        yield "the joined tables differ in their columns or their length"
        return
    for name in ours.schema.names:
        slices = zip(ours.slices(1 << 18, [name]), theirs.slices(1 << 18, [name]), strict=True)
        count = sum(count_differing(one[name], other[name]) for one, other in slices)
        print(f"{name}: {count:,} of {len(ours):,} vertices differ")
        if count > (TURNED_TIES * len(ours) if name == "predicted" else 0):
            yield f"{name}: {count:,} vertices differ"


def count_differing(one: pa.ChunkedArray, other: pa.ChunkedArray) -> int:
    if one.equals(other):
        return 0
    ours, theirs = (np.array(column.to_pylist()).reshape(len(one), -1) for column in (one, other))
    if ours.dtype.kind != "f":
        return int((ours != theirs).any(axis=1).sum())
    # PageRank's values are tiny, so the tolerance is relative to a typical value.
    close = np.isclose(ours, theirs, TOLERANCE, TOLERANCE * np.abs(theirs).mean())
    return int((~close).any(axis=1).sum())


def pipeline(options: argparse.Namespace) -> None:
    graph = write_graph(options.work, options.vertices or 8_000_000)
    print(describe_machine(options.workers))
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        limited = run_pipeline(graph, Path(folder, "limited"), options, options.memory_limit)
        show(f"With --memory-limit {options.memory_limit}", limited)
        unlimited = run_pipeline(graph, Path(folder, "unlimited"), options, None)
        show("Without a limit", unlimited)
        print(f"\nThe limited run took {limited.seconds / unlimited.seconds:.2f} times as long.\n")
        disagreements = Disagreements(differences(limited, unlimited))
    if limited.peak > units.size(options.memory_limit):
        disagreements.append(f"a process held {units.show_size(limited.peak)}, over the limit")
    disagreements.finish()


def show(title: str, run: Run) -> None:
    stages = run.summary["stages"]
    loaded = stages["load"]["metrics"]
    title += f": {loaded['vertices']:,} vertices and {loaded['edges']:,} edges"
    columns = ["seconds", *(f"{kind}, peak MB" for kind in KINDS), "stored, bytes an edge"]
    table = Table(title, {"stage": 17} | dict.fromkeys(columns, 8))
    for name, peaks in run.peaks.items():
        seconds, stored = "", ""
        if name in stages:
            seconds = f"{stages[name]['seconds']['total']:.1f}"
            stored = f"{stored_bytes(stages[name]) / loaded['edges']:.1f}"
        table.row(name, seconds, *(peaks[kind] // 10**6 or "" for kind in KINDS), stored)
    most = (max(peaks[kind] for peaks in run.peaks.values()) // 10**6 for kind in KINDS)
    table.row("the whole command", f"{run.seconds:.1f}", *most, "")


def stored_bytes(stage: dict[str, Any]) -> int:
    tables = map(Path, stage["outputs"].values())
    return sum(file.stat().st_size for table in tables for file in [table, *table.glob("*")])


def worker_peak(stage: str, graph: Path, store: str, workers: int, room: int) -> int:
    """What the stage reads is made first and apart, so that only its own work is watched."""
    arguments = [str(graph / "edges"), "--nodes", str(graph / "nodes.parquet"), "--store", store]
    run_graphmill(*(["approximate", *_PARTS] if stage == "train" else ["load"]), *arguments)
    flags, is_bounded = SHARED_STAGES[stage]
    limits = ["--workers", str(workers), "--threads", "1", "--device", "cpu"]
    if is_bounded:
        limits += ["--working-memory", str(room)]
    # A worker that compiles a kernel holds more, so the lower of two runs counts.
    runs = [watched([*GRAPHMILL, stage, *arguments, *flags, *limits, "--force"]) for _ in range(2)]
    return min(
        max(peak for _, pid, peak in run.samples if kind_of(run, pid) == "workers") for run in runs
    )


def workers(options: argparse.Namespace, counts: Sequence[int] = (2, 8)) -> None:
    vertices, idle_vertices = options.vertices or 2_000_000, 8000
    graph, tiny = write_graph(options.work, vertices), write_graph(options.work, idle_vertices)
    room = units.size(options.working_memory or ROOM_A_VERTEX * vertices)
    columns = ["stage", "idle", *(f"above idle, {count} workers" for count in counts), "falls"]
    title = f"A worker's peak MB on {vertices:,} vertices, with room for {units.show_size(room)}"
    table = Table(title, dict.fromkeys(columns, 11))
    with tempfile.TemporaryDirectory(dir=options.work) as store:
        for stage in options.stage or SHARED_STAGES:
            # An idle worker has done the same work on a tiny graph.
            small_room = room * idle_vertices // vertices
            idle = worker_peak(stage, tiny, store, counts[0], small_room)
            above = [worker_peak(stage, graph, store, count, room) - idle for count in counts]
            falls = f"{above[0] / above[-1]:.2f}x"
            table.row(stage, idle // 10**6, *(each // 10**6 for each in above), falls)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, sections = parser.add_argument, {"pipeline": pipeline, "workers": workers}
    add("section", choices=sections)
    add("--work", type=Path, required=True, help="keeps the graph, and holds the stores")
    add("--vertices", type=int, help="(default: 8,000,000, or 2,000,000 for workers)")
    add("--workers", type=int, default=2, help="of the pipeline (default: 2)")
    add("--memory-limit", default="1GB", help="of the pipeline's limited run (default: 1GB)")
    add("--working-memory", help="makes a small graph take the divided paths")
    add("--stage", action="append", choices=SHARED_STAGES, help="for workers (default: all)")
    add("--set", action="append", default=[], help="a setting of both runs of the pipeline")
    options = parser.parse_args()
    sections[options.section](options)


if __name__ == "__main__":
    main()
