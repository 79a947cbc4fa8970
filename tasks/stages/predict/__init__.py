"""The predict stage: a saved model's scores for every vertex of a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.stage import GRAPH, Stage, model_source
from graphmill.tasks.stages.approximate import PART_TABLES

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings


def _requires(settings: Settings, graph: Mapping[str, Any]) -> Settings:
    if settings.predict.model_file is None:
        raise InputError("predict: no model is given; name one with --model-file")
    if not graph:
        return settings
    from graphmill.storage.models import SavedModel
    from graphmill.tasks.data.recipe import as_trained, require_match

    model = SavedModel.at(settings.predict.model_file)
    require_match(model, graph, settings.load)
    return as_trained(settings, model.description, graph["vertices"])


def _reads(_: Settings) -> dict[str, Sequence[str]]:
    return {"load": (*GRAPH, "labels", "columns", "window"), "approximate": PART_TABLES}


STAGE = Stage(
    name="predict",
    summary="Score a graph with a saved model.",
    version=2,
    reads=_reads,
    also_hashed=lambda request: {"top_k": request.settings.train.top_k},
    sources=model_source,
    requires=_requires,
    flags=("load", "train.top_k"),
    per_vertex={"predictions": ()},
    exported=("predictions", "ranking"),
)
