"""The approximate stage: each part's rows and operator, ready for a training rank to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.partition import no_training
from graphmill.tasks.stage import GRAPH, Stage

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings
    from graphmill.tasks.context import Request

# The tables that hold a file for each part.
PART_TABLES = ("rows", "extra", "operator", "sources")
FLAGS = ("load", "partition", "mine.patterns", "traverse.algorithms")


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
    if not (mine.chosen_patterns() or mine.motifs):
        settings = settings.changed("mine", patterns=list(type(mine)().chosen_patterns()))
    return settings.changed("mine", per_vertex=True)


def _reads(settings: Settings) -> dict[str, Sequence[str]]:
    structural = {"mine": ("per_vertex",), "traverse": ("values",)}
    return {
        "load": (*GRAPH, "features", "feature_columns"),
        "partition": ("parts",),
        **(structural if settings.train.structural else {}),
    }


def _also_hashed(request: Request) -> dict[str, Any]:
    settings = request.settings
    borrowed = settings.train.model_dump(include={"model", "structural", "scaling"})
    return borrowed | ({"seed": settings.seed} if settings.approximate.uses_overlap else {})


STAGE = Stage(
    name="approximate",
    summary="Build each part's training data, with stand-ins for the rest of the graph.",
    version=1,
    reads=_reads,
    optional=("mine", "traverse"),
    also_hashed=_also_hashed,
    skip=no_training,
    requires=_requires,
    flags=(*FLAGS, "train.model", "train.structural", "train.scaling"),
)
