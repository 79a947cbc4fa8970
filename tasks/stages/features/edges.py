"""Columns from a vertex's own edges: degrees, counts and amounts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.features.amounts import AmountStatistics
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.stages.features.catalogue import Base
from graphmill.tasks.stages.features.computed import Computed

AMOUNT_COLUMNS = ("src", "dst", "weight")
_AMOUNTS = {
    "sum": "total amount",
    "mean": "mean amount",
    "std": "spread of the amounts",
    "min": "least amount",
    "max": "greatest amount",
}
_VERBS = {"out_": " sent", "in_": " received", "": ""}
_PARTNERS = {"out_": "receivers", "in_": "senders", "": "neighbours"}


def edge_columns(
    graph: StoredGraph,
    vertices: range,
    by_end: NDArray[np.int64],
    mutual: NDArray[np.int64] | None,
    amounts: Iterable[Any],
) -> Computed:
    """Of these vertices, given their edges at each end and, if directed, their mutual partners.

    `amounts` has batches of `AMOUNT_COLUMNS`, with every row that touches the vertices. The rows
    are single events if those have amounts, and otherwise the edges as `duplicates` merged them.
    """
    directed = graph.directed
    degrees = {"out_": by_end[0], "in_": by_end[1]} if directed else {"": by_end.sum(axis=0)}
    if graph.bipartite:
        is_dst = Base("is_dst", "edges", "being on the dst side", reach=0)
        yield is_dst, graph.on_sides(["dst"], vertices)
    for way, degree in degrees.items():
        yield Base(f"{way}degree", "edges", f"number of distinct {_PARTNERS[way]}"), degree
    for way, count in _edge_counts(graph, vertices, degrees).items():
        words = f"number of edges{_VERBS[way]}, repeats included"
        yield Base(f"{way}count", "edges", words), count
        words = f"edges{_VERBS[way]} for each of its {_PARTNERS[way]}"
        yield Base(f"{way}count_per_partner", "edges", words), _ratio(count, degrees[way])
    if mutual is not None:
        yield Base("mutual_degree", "edges", "number of partners in both directions"), mutual
    if graph.weighted:
        yield from _amount_columns(vertices, list(degrees), amounts)


def _edge_counts(
    graph: StoredGraph, vertices: range, degrees: dict[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    """These columns exist even without repeats, since a later graph may have some."""
    if "edge_counts" not in graph.tables:
        return degrees
    table = graph.table("edge_counts").read(vertices)
    if graph.directed:
        return {way: table[f"{way}edge_count"].to_numpy() for way in degrees}
    return {"": np.sum([column.to_numpy() for column in table.columns], axis=0)}


def _amount_columns(vertices: range, ways: list[str], batches: Iterable[Any]) -> Computed:
    statistics = {way: AmountStatistics(len(vertices), vertices.start) for way in ways}
    for src, dst, amounts in batches:
        if len(ways) == 1:
            # Row by row, so that the rounding does not depend on where batches end.
            statistics[""].add(np.column_stack([src, dst]).ravel(), np.repeat(amounts, 2))
        else:
            statistics["out_"].add(src, amounts)
            statistics["in_"].add(dst, amounts)
    totals = []
    for way in ways:
        found = statistics.pop(way).columns()
        totals.append(np.abs(found["sum"]))
        for name, values in found.items():
            yield Base(f"{way}amount_{name}", "edges", _AMOUNTS[name] + _VERBS[way]), values
    if len(totals) == 2:
        words = "share of its turnover that it sends"
        yield Base("out_amount_share", "edges", words), _ratio(totals[0], totals[0] + totals[1])


def _ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.asarray(part / whole, np.float64)
