"""Columns from a vertex's own edges: degrees, counts and amounts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.features.amounts import AmountStatistics
from graphmill.engines.features.neighbours import mutual_neighbours
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.stages.features.catalogue import Base
from graphmill.tasks.stages.features.events import event_batches, events_have_amounts

Computed = Iterator[tuple[Base, NDArray[Any]]]

_AMOUNTS = {
    "sum": "total amount",
    "mean": "mean amount",
    "std": "spread of the amounts",
    "min": "least amount",
    "max": "greatest amount",
}
_VERBS = {"out_": " sent", "in_": " received", "": ""}
_PARTNERS = {"out_": "receivers", "in_": "senders", "": "neighbours"}


def edge_columns(graph: StoredGraph, threads: int) -> Computed:
    directed, by_end = graph.directed, graph.degrees_by_end()
    degrees = {"out_": by_end[0], "in_": by_end[1]} if directed else {"": by_end.sum(axis=0)}
    if graph.bipartite:
        is_dst = Base("is_dst", "edges", "being on the dst side", reach=0)
        yield is_dst, graph.on_sides(["dst"])
    for way, degree in degrees.items():
        yield Base(f"{way}degree", "edges", f"number of distinct {_PARTNERS[way]}"), degree
    for way, count in _edge_counts(graph, degrees).items():
        words = f"number of edges{_VERBS[way]}, repeats included"
        yield Base(f"{way}count", "edges", words), count
        words = f"edges{_VERBS[way]} for each of its {_PARTNERS[way]}"
        yield Base(f"{way}count_per_partner", "edges", words), _ratio(count, degrees[way])
    if directed:
        mutual = mutual_neighbours(graph.csr(), threads)
        yield Base("mutual_degree", "edges", "number of partners in both directions"), mutual
    if graph.weighted:
        yield from _amount_columns(graph, list(degrees))


def _edge_counts(graph: StoredGraph, degrees: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """These columns exist even without repeats, since a later graph may have some."""
    if "edge_counts" not in graph.tables:
        return degrees
    table = graph.read("edge_counts")
    if graph.directed:
        return {way: table[f"{way}edge_count"].to_numpy() for way in degrees}
    return {"": np.sum([column.to_numpy() for column in table.columns], axis=0)}


def _amount_columns(graph: StoredGraph, ways: list[str]) -> Computed:
    """Of single events if there are any, and otherwise of the edges as `duplicates` merged them."""
    columns = ("src", "dst", "weight")
    of_events = events_have_amounts(graph)
    batches = event_batches(graph, columns) if of_events else graph.edge_batches(columns)
    statistics = {way: AmountStatistics(graph.vertices) for way in ways}
    for src, dst, amounts in batches:
        statistics[ways[0]].add(src, amounts)
        statistics[ways[-1]].add(dst, amounts)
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
