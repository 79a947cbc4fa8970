"""Frequent subgraph mining on the pool, and the `frequent` table."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from itertools import chain, islice

import pyarrow as pa

from graphmill.engines.mining.frequent import frequent_patterns
from graphmill.engines.mining.pattern import Pattern, shape_name
from graphmill.engines.stopping import on_stoppable_threads
from graphmill.tasks.runtime.findings import counted
from graphmill.tasks.stages.mine import resident
from graphmill.tasks.stages.mine.mining import MiningRun
from graphmill.tasks.stages.mine.resident import Labels, MiningInput

_ARC_SECONDS = 2e-9  # for one candidate


def find_frequent(mining: MiningRun, max_edges: int, min_support: int) -> dict[Pattern, int]:
    """The frequent patterns, smallest and then best supported first. Each level is a checkpoint."""
    context = mining.context

    def test(edges: int, blocks: Iterator[list[Pattern]]) -> Iterator[tuple[Pattern, int]]:
        name = f"frequent-{edges}"
        if stored := context.checkpoints.get(name):
            return ((Pattern.of(links, labels), n) for links, labels, n in json.loads(stored))
        context.note(f"testing patterns of {counted(edges, 'edge')}")
        # A level may not fit in memory, so its first blocks decide whether to start workers.
        ahead = list(islice(blocks, 256))
        pool = mining.pool(sum(map(len, ahead)) * len(mining.graph.csr.targets) * _ARC_SECONDS)
        tested = pool.map(_supports, chain(ahead, blocks), mining.inputs, min_support, pool.threads)
        level = [
            (pattern, support)
            for block, supports in tested
            for pattern, support in zip(block, supports, strict=True)
            if support
        ]
        context.checkpoints.put(
            name, json.dumps([(p.edges, p.labels, n) for p, n in level]).encode()
        )
        return iter(level)

    with context.timed("kernel"):
        found = frequent_patterns(mining.graph, max_edges, min_support, test)
    return dict(sorted(found.items(), key=lambda item: (len(item[0].edges), -item[1], item[0])))


def _supports(
    block: list[Pattern], inputs: MiningInput, min_support: int, threads: int
) -> list[int]:
    with resident.in_use:
        if inputs.gpu:
            return [resident.on_device(inputs).support(pattern, min_support) for pattern in block]
        counters, waiting = resident.support_counters(inputs, threads), iter(block)
        supports = {}

        def work(thread: int) -> None:
            for pattern in waiting:
                supports[pattern] = counters[thread].support(pattern, min_support)

        on_stoppable_threads(work, threads)
    return [supports[pattern] for pattern in block]


def pattern_text(pattern: Pattern, labels: Labels) -> str:
    """The pattern as `--pattern` takes it."""
    line = io.StringIO()
    names = [labels.names[code] for code in pattern.labels]
    padded = any(name.startswith(" ") for name in names)
    csv.writer(line, quoting=csv.QUOTE_ALL if padded else csv.QUOTE_MINIMAL).writerow(names)
    return f"{pattern}:" + line.getvalue().removesuffix("\r\n")


def frequent_table(found: Mapping[Pattern, int], labels: Labels) -> pa.Table:
    values = labels.values.to_pylist()
    columns = {
        "size": ([len(pattern.edges) for pattern in found], pa.int32()),
        "labels": ([[values[c] for c in p.labels] for p in found], pa.list_(labels.values.type)),
        "edges": ([pattern.edges for pattern in found], pa.list_(pa.list_(pa.int32()))),
        "support": (list(found.values()), pa.int64()),
        "shape": ([shape_name(pattern) for pattern in found], pa.string()),
        "pattern": ([pattern_text(pattern, labels) for pattern in found], pa.string()),
    }
    return pa.table({name: pa.array(*column) for name, column in columns.items()})
