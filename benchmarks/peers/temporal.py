"""Counters of the 36 temporal motifs. Each reads lines of `src dst seconds`.

Run as a program, this file is the Raphtory peer, so its top level imports nothing of ours.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

# The seconds of the counting alone, and the counts in the peer's own order.
Counted = tuple[float, list[int]]


def fast(checkout: Path, events: Path, window: int, threads: int) -> Counted:
    """FAST, of Gao and others. It counts between its line `loaded file` and its matrix."""
    program = checkout / "FAST_temporal_motif"
    parallel = ["-f", "1", "-t", str(threads)] if threads > 1 else []
    command = [str(program), "-input", str(events), "-output", "/dev/stdout", "-w", str(window)]
    with subprocess.Popen([*command, *parallel], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        lines = [(time.perf_counter(), line) for line in process.stdout]
    loaded = [line for _, line in lines].index("loaded file\n")
    counts = [int(word) for _, line in lines[loaded + 1 :] for word in line.split()]
    return lines[loaded + 1][0] - lines[loaded][0], counts


def raphtory(python: Path, events: Path, window: int, threads: int) -> Counted:
    command = [str(python), "-I", __file__, str(events), str(window), str(threads)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, counts = json.loads(done.stdout.splitlines()[-1])
    return seconds, counts


def _run_raphtory(events: str, window: int, threads: int) -> Counted:
    import raphtory as library  # type: ignore[import-not-found]

    graph = library.Graph()
    for line in Path(events).read_text().splitlines():
        src, dst, seconds = map(int, line.split())
        graph.add_edge(seconds, src, dst)
    started = time.perf_counter()
    counts = library.algorithms.global_temporal_three_node_motif(graph, window, threads)
    return time.perf_counter() - started, list(counts)


if __name__ == "__main__":
    print(json.dumps(_run_raphtory(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
