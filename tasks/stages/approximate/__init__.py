"""The approximate stage: each part's rows and operator, ready for a training rank to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.stage import GRAPH, Stage, model_source
from graphmill.tasks.stages.partition import no_training

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings
    from graphmill.tasks.runtime.context import Request

# The tables that hold a file for each part.
PART_TABLES = ("rows", "extra", "operator", "sources")
FLAGS = ("load", "partition", "mine.patterns", "traverse.algorithms")
# The algorithms whose values are features. A distance says more of its source than of a vertex.
CENTRALITIES = ("pagerank", "betweenness", "cores", "components")
# A bipartite graph has no triangle.
_BIPARTITE_PATTERNS = ("wedge", "4-cycle")


def given_names(graph: Mapping[str, Any]) -> list[str]:
    """A name for each of the node table's features, from load's metrics."""
    width, columns = graph.get("features") or 0, graph.get("feature_columns")
    if columns and len(columns) == width:
        return list(columns)
    stem = columns[0] if columns and len(columns) == 1 else "features"
    return [f"{stem}[{i}]" for i in range(width)]


def _requires(settings: Settings, graph: Mapping[str, Any]) -> Settings:
    if graph.get("labelled") and not graph.get("features") and not settings.train.embedding_dim:
        settings = settings.changed("train", structural=True)
    mine = settings.mine
    if not (settings.train.structural and mine.enabled):
        return settings
    if mine.estimate:
        raise InputError(
            "structural features need each vertex's exact pattern counts, and mine.estimate gives "
            "only totals; turn it off, or set mine.enabled to false"
        )
    if not (mine.patterns or mine.motifs):
        patterns = _BIPARTITE_PATTERNS if graph.get("bipartite") else type(mine)().chosen_patterns()
        settings = settings.changed("mine", patterns=list(patterns))
    return settings.changed("mine", per_vertex=True)


def _reads(settings: Settings) -> dict[str, Sequence[str]]:
    structural = {"mine": ("per_vertex",), "traverse": ("values",)}
    counted = ("edge_counts", "weighted") if settings.train.structural else ()
    return {
        "load": (*GRAPH, "features", "feature_columns", *counted),
        "partition": ("parts",),
        **(structural if settings.train.structural else {}),
    }


def _also_hashed(request: Request) -> dict[str, Any]:
    settings = request.settings
    borrowed = settings.train.model_dump(include={"model", "structural", "scaling"})
    if settings.train.structural and settings.traverse.personalise:
        borrowed["personalised"] = True
    return borrowed | ({"seed": settings.seed} if settings.approximate.uses_overlap else {})


STAGE = Stage(
    name="approximate",
    summary="Build each part's training data, with stand-ins for the rest of the graph.",
    version=3,
    reads=_reads,
    optional=("mine", "traverse"),
    also_hashed=_also_hashed,
    sources=model_source,
    skip=no_training,
    requires=_requires,
    flags=(*FLAGS, "train.model", "train.structural", "train.scaling"),
)
