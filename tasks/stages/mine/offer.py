"""Which patterns the stage counts when its counts are to be features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.offer import FeatureOffer

if TYPE_CHECKING:
    from graphmill.configs.mine import MineSettings
    from graphmill.tasks.data.graph import StoredGraph

# A bipartite graph has no triangle.
_BIPARTITE_PATTERNS = ("wedge", "4-cycle")
# What the `features` stage adds. None costs more than triangles do, whatever the hubs and repeats.
_DIRECTED_PATTERNS = ("feed-forward", "directed-3-cycle")
_TIMED_PATTERNS = ("directed-2-cycle within 7d",)
# A graph of more rows than this is likely to be divided, where those patterns cost many passes.
_MOST_ROWS = 50_000_000
_DESCRIPTIONS = {
    "feed-forward": "number of triangles in which one sends both directly and through another",
    "directed-3-cycle": "number of directed cycles of three",
    "directed-2-cycle within 7d": "number of round trips with one partner within 7 days",
}


def _default_patterns(own: MineSettings, graph: StoredGraph) -> list[str]:
    patterns = _BIPARTITE_PATTERNS if graph.bipartite else type(own)().chosen_patterns()
    return [own.pattern_of_feature(name) for name in patterns]


def _for_features(own: MineSettings, graph: StoredGraph) -> dict[str, Any]:
    partial = {
        "estimate gives only totals": own.estimate,
        "by_direction gives only totals for 4 vertices": own.by_direction and own.motifs == 4,
        "around leaves most matches out": own.around,
        "equal_times is not kept in a feature's name": own.equal_times,
    }
    for cause in filter(partial.get, partial):
        raise InputError(
            f"structural features need each vertex's exact pattern counts, and mine.{cause}; "
            "turn it off, or set mine.enabled to false"
        )
    if own.patterns or own.motifs or own.triads:
        return {"per_vertex": True}
    return {"per_vertex": True, "patterns": _default_patterns(own, graph)}


def _for_table(own: MineSettings, graph: StoredGraph) -> dict[str, Any]:
    """In a bipartite graph every arc runs one way, so none of these patterns could match."""
    is_default = own.patterns == _default_patterns(own, graph) and not own.list
    is_small = graph.edges + graph.metrics["duplicates"] <= _MOST_ROWS
    if not (is_default and is_small and graph.directed) or graph.bipartite:
        return {}
    names = [*_DIRECTED_PATTERNS, *(_TIMED_PATTERNS if graph.has_events else ())]
    return {"patterns": [*own.patterns, *map(own.pattern_of_feature, names)]}


def _for_model(own: MineSettings, saved: Mapping[str, Any]) -> dict[str, Any]:
    """Patterns that the run asks for are counted as well."""
    trained = type(own).model_validate(saved)
    features = [trained.feature_name(text) for text in trained.chosen_patterns() if ":" not in text]
    census = trained if trained.motifs else own
    return {
        "patterns": list(dict.fromkeys([*map(own.pattern_of_feature, features), *own.patterns])),
        "motifs": census.motifs,
        "by_direction": census.by_direction,
        "triads": trained.triads or own.triads,
        "induced": trained.induced,
        "estimate": False,
        "enabled": True,
    }


def _describe(name: str) -> str:
    pattern, within, window = name.partition(" within ")
    return _DESCRIPTIONS.get(name, f"number of {pattern} matches{within}{window}")


OFFER = FeatureOffer(
    "per_vertex",
    "graphmill.tasks.stages.mine.features:columns",
    _for_features,
    _for_model,
    # The window is part of a feature's name, but not of its column's.
    also_hashed=lambda own: {"within": own.within} if own.within else {},
    settings_for_table=_for_table,
    describe=_describe,
    named_in="patterns",
)
