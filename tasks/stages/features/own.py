"""The node table's columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.features import Reals
from graphmill.storage.outputs import Draft, open_parquet
from graphmill.tasks.data.degrees import total_degrees
from graphmill.tasks.data.features.matrix import given_blocks
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.stages.features.catalogue import (
    ID_COLUMNS,
    Base,
    base_name,
    own_reach,
    unused_name,
)
from graphmill.tasks.stages.features.scratch import PLAIN, as_table

_GROUP_BYTES = 1 << 25


def write_own(graph: StoredGraph, scratch: Draft, wanted: Sequence[str], room: int) -> list[Base]:
    """Write the scratch table `own`. Of many columns, the least sparse are aggregated furthest."""
    given = [*graph.features, *_absent_categories(graph, wanted)]
    if not given:
        return []
    names, exact = _names(given), _exact_columns(graph)
    # A vertex that only the node table lists must not change which columns are chosen.
    connected, set_counts, start = total_degrees(graph) > 0, np.zeros(len(given), np.int64), 0
    with ExitStack() as stack:
        for stored in _joined(given_blocks(graph, exact=True), min(_GROUP_BYTES, room // 8)):
            block = np.pad(stored, [(0, 0), (0, len(given) - stored.shape[1])])
            for row, column in np.argwhere(np.isinf(block))[:1]:
                raise InputError(
                    f"vertex {graph.vertex_name(start + row)}: feature {given[column]} is "
                    "infinite; correct it, or leave the column out"
                )
            set_counts += (np.abs(block[connected[start : start + len(block)]]) > 0).sum(axis=0)
            types = (np.float64 if at in exact else np.float32 for at in range(len(given)))
            table = as_table(dict(zip(names, map(np.asarray, block.T, types), strict=True)))
            if not start:
                writer = stack.enter_context(scratch.writer("own", table.schema, **PLAIN))
            writer.write_table(table)
            start += len(block)
    places = np.argsort(np.argsort(-set_counts, kind="stable"))
    return [
        Base(name, "own", given[at], at in exact, own_reach(places[at], graph.directed))
        for at, name in enumerate(names)
    ]


def _joined(blocks: Iterable[Reals], size: int) -> Iterator[Reals]:
    """With hundreds of columns, small row groups would make the footer slow to read."""
    waiting: list[Reals] = []
    for block in blocks:
        waiting.append(block)
        if sum(each.nbytes for each in waiting) >= size:
            yield np.concatenate(waiting)
            waiting = []
    if waiting:
        yield np.concatenate(waiting)


def _absent_categories(graph: StoredGraph, wanted: Sequence[str]) -> list[str]:
    """A category that an earlier graph had, and no vertex of this one has, is a column of zeros."""
    prefixes = tuple(f"{column}=" for column in graph.metrics.get("categories", ()))
    present, bases = set(graph.features), dict.fromkeys(map(base_name, wanted))
    return [name for name in bases if name.startswith(prefixes) and name not in present]


def _names(given: Sequence[str]) -> list[str]:
    """XGBoost and LightGBM refuse brackets in a name, so a vector's `x[3]` becomes `x_3`."""
    taken, names = set(given), []
    for name in given:
        plain = name if "=" in name else re.sub(r"\[(\d+)\]$", r"_\1", name)
        if plain != name or name in ID_COLUMNS:
            taken.add(plain := unused_name(plain, taken, "own_"))
        names.append(plain)
    return names


def _exact_columns(graph: StoredGraph) -> set[int]:
    if "features" not in graph.tables:
        return set()
    with open_parquet(graph.parts("features")[0]) as parquet:
        return {int(name.removeprefix("exact_")) for name in parquet.schema_arrow.names[1:]}
