"""The mine stage: pattern counts, matches and frequent subgraphs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.offer import FeatureOffer
from graphmill.tasks.runtime.stage import GRAPH, Reads, Stage

if TYPE_CHECKING:
    from graphmill.configs.mine import MineSettings
    from graphmill.tasks.data.graph import StoredGraph
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.plan import Plan

# A bipartite graph has no triangle.
_BIPARTITE_PATTERNS = ("wedge", "4-cycle")


def _reads(plan: Plan) -> Reads:
    own = plan.settings.mine
    optional = {"labels": own.uses_labels, "events": own.uses_events}
    return {"load": (*GRAPH, *(table for table, is_read in optional.items() if is_read))}


def _also_hashed(request: Request) -> dict[str, Any]:
    is_random = request.options.estimate or request.options.significance
    return {"seed": request.settings.seed} if is_random else {}


def _for_features(own: MineSettings, graph: StoredGraph) -> dict[str, Any]:
    if own.estimate:
        raise InputError(
            "structural features need each vertex's exact pattern counts, and mine.estimate gives "
            "only totals; turn it off, or set mine.enabled to false"
        )
    if own.patterns or own.motifs:
        return {"per_vertex": True}
    patterns = _BIPARTITE_PATTERNS if graph.bipartite else type(own)().chosen_patterns()
    return {"per_vertex": True, "patterns": list(patterns)}


def _for_model(own: MineSettings, saved: Mapping[str, Any]) -> dict[str, Any]:
    """Patterns that the run asks for are counted as well."""
    trained = type(own).model_validate(saved)
    needed = [pattern for pattern in trained.chosen_patterns() if ":" not in pattern]
    return {
        "patterns": list(dict.fromkeys([*needed, *own.patterns])),
        "motifs": trained.motifs or own.motifs,
        "induced": trained.induced,
        "estimate": False,
        "enabled": True,
    }


STAGE = Stage(
    name="mine",
    summary="Count or list patterns, take a motif census, or find frequent subgraphs.",
    settings="graphmill.configs.mine:MineSettings",
    body="graphmill.tasks.stages.mine.body:run",
    version=2,
    reads=_reads,
    opt_in=False,
    also_hashed=_also_hashed,
    form=("enabled", "patterns", "per_vertex"),
    report="graphmill.tasks.stages.mine.report:sections",
    features=FeatureOffer(
        "per_vertex",
        "graphmill.tasks.stages.mine.features:columns",
        _for_features,
        _for_model,
        describe=lambda pattern: f"number of {pattern} matches",
    ),
    per_vertex=("per_vertex",),
    exported=("counts", "estimates", "per_vertex", "matches", "frequent", "significance"),
)
