"""Merging sorted runs of ids or of edges, on threads.

The runs are cut at the same splitters, as in a sample sort. Each range between two splitters is
small enough to be hashed or sorted within the CPU's cache, which is several times faster.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.load import Duplicates
from graphmill.storage.readers.buffers import to_arrow, to_numpy
from graphmill.storage.readers.model import in_order
from graphmill.storage.renumbering import HostRenumberer, Indices, Keys, SimpleEdges

RANGE_ITEMS = 1 << 17
# With very many runs the ranges grow, so that the average slice is worth a call.
SLICE_ITEMS = 1 << 10
_SAMPLES_A_RANGE = 64

Run = tuple[Keys, NDArray[np.float64] | None]


def merge_ids(
    runs: Sequence[pa.Array], threads: int, as_text: bool = False
) -> tuple[pa.Array, list[Indices]]:
    """`Renumberer.number`, for columns that are each sorted and distinct."""
    if not as_text and all(run.type != pa.string() for run in runs):
        return _merge_ids(runs, threads)
    # Integers have another order as text.
    resorted = {
        at: HostRenumberer().number([run.cast(pa.string())])
        for at, run in enumerate(runs)
        if run.type != pa.string()
    }
    text = [resorted[at][0] if at in resorted else run for at, run in enumerate(runs)]
    ids, ranks = _merge_ids(text, threads)
    for at, (_, (order,)) in resorted.items():
        ranks[at] = ranks[at][order]
    return ids, ranks


def _merge_ids(runs: Sequence[pa.Array], threads: int) -> tuple[pa.Array, list[Indices]]:
    filled = [run for run in runs if len(run)]
    if len(filled) <= 1:
        return (filled or runs)[0], [np.arange(len(run), dtype=np.int32) for run in runs]
    step = _sample_step(len(filled))
    sample = pa.concat_arrays(
        [run.take(to_arrow(np.arange(at % step, len(run), step))) for at, run in enumerate(filled)]
    )
    splitters = sample.take(pc.sort_indices(sample)[_SAMPLES_A_RANGE::_SAMPLES_A_RANGE])
    cuts = [[0, *positions(run, splitters), len(run)] for run in runs]
    ranks = [np.empty(len(run), np.int32) for run in runs]

    def merge(at: int) -> tuple[pa.Array, list[Indices]]:
        slices = [run[own[at] : own[at + 1]] for run, own in zip(runs, cuts, strict=True)]
        return HostRenumberer().number(slices)

    merged, first = [], 0
    for at, (ids, local) in enumerate(in_order(merge, range(len(splitters) + 1), threads)):
        for whole, own, some in zip(ranks, cuts, local, strict=True):
            np.add(some, first, out=whole[own[at] : own[at + 1]])
        merged.append(ids)
        first += len(ids)
    return pa.concat_arrays(merged), ranks


def merge_edges(runs: Iterable[Run], rows: int, rule: Duplicates, threads: int) -> SimpleEdges:
    """`Renumberer.simplify` of sorted, weighted runs end to end, which have that many rows."""
    all_keys, all_weights, ends = _collect(runs, rows)
    keys, weights = np.split(all_keys, ends[:-1]), np.split(all_weights, ends[:-1])
    step = _sample_step(len(keys))
    sample = np.sort(np.concatenate([run[at % step :: step] for at, run in enumerate(keys)]))
    splitters = np.unique(sample[_SAMPLES_A_RANGE::_SAMPLES_A_RANGE])
    cuts = [[0, *np.searchsorted(run, splitters).tolist(), len(run)] for run in keys]
    conflicts: list[int] = []

    def joined(columns: Sequence[NDArray[Any]], at: int) -> NDArray[Any]:
        slices = zip(columns, cuts, strict=True)
        return np.concatenate([column[own[at] : own[at + 1]] for column, own in slices])

    def merge(at: int) -> Run:
        simple = HostRenumberer().simplify(joined(keys, at), joined(weights, at), rule)
        conflicts.append(simple.conflicts)
        return simple.keys, simple.weights

    merged, kept, _ = _collect(in_order(merge, range(len(splitters) + 1), threads), rows)
    return SimpleEdges(merged, kept, sum(conflicts))


def _collect(runs: Iterable[Run], most_rows: int) -> tuple[Keys, NDArray[np.float64], list[int]]:
    """The runs end to end, and where each ends. Large arrays get huge pages, so copying the runs
    costs less than the page faults of keeping them."""
    all_keys, all_weights, ends = np.empty(most_rows, np.int64), np.empty(most_rows), [0]
    for keys, weights in runs:
        rows = slice(ends[-1], ends[-1] + len(keys))
        all_keys[rows], all_weights[rows] = keys, weights
        ends.append(rows.stop)
    return all_keys[: ends[-1]], all_weights[: ends[-1]], ends[1:]


def _sample_step(runs: int) -> int:
    return max(1, max(RANGE_ITEMS, runs * SLICE_ITEMS) // _SAMPLES_A_RANGE)


def positions(run: pa.Array, splitters: pa.Array) -> list[int]:
    """How many of the run's ids come before each splitter."""
    if not len(run):
        return [0] * len(splitters)
    if run.type != pa.string():
        return list(np.searchsorted(to_numpy(run), to_numpy(splitters)).tolist())
    # Python orders text by code point, as Arrow orders UTF-8.
    return [bisect_left(run, each, key=pa.StringScalar.as_py) for each in splitters.to_pylist()]
