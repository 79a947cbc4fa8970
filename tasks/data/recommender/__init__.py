"""What `recommend`, `embeddings` and `predict` share. Declarations import this, so it is light."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.stage import GRAPH

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.settings import Settings

SERVED_TABLES = ("recommendations",)
INTERACTIONS = (*GRAPH, "bipartite", "events", "columns")
AS_BIPARTITE = {"bipartite": True, "directed": None}
TRAINING_GPU_PATH, SCORING_GPU_PATH = "embedding training", "top items"

# With fewer edges a step is too short to repay sending its rows between local workers.
_LARGE = 5_000_000
# What says how the graph's file is written, and so holds for the test file too.
_HOW_TO_READ = {"src", "dst", "missing_ends", "null_values"}
_HOW_TO_READ |= {"header", "delimiter", "comments", "encoding"}


def count_ranks(request: Request) -> int:
    cluster = request.cluster
    is_default = cluster.is_local and not cluster.settings.workers and cluster.device == "cpu"
    if is_default and request.graph.edges < _LARGE:
        return 1
    return cluster.workers


def load_for_saved_model(settings: Settings) -> Mapping[str, Any]:
    from graphmill.storage.models import is_recommender

    url = settings.predict.model_file
    return AS_BIPARTITE if url and is_recommender(url) else {}


def held_out_settings(settings: Settings) -> Settings | None:
    """The run's settings with the file of `--test` for its graph, or None if there is none.

    Only its ends are read, so it need not have the graph's times or weights.
    """
    if (url := settings.recommend.test) is None:
        return None
    how = settings.load.model_dump(include=_HOW_TO_READ)
    load = type(settings.load)(graph=url, bipartite=True, weight="none", **how)
    return settings.model_copy(update={"load": load, "output": None})


def test_identity(settings: Settings) -> dict[str, Any]:
    """For a key: an option that changes nothing in the graph may still change the test edges."""
    held_out = held_out_settings(settings)
    return {"test": held_out.load.identity()} if held_out else {}


def test_sources(settings: Settings) -> dict[str, Sequence[str]]:
    if (held_out := held_out_settings(settings)) is None:
        return {}
    files = registry.stages()["load"].listing(held_out)
    return {f"test {role}": urls for role, urls in files.items()}
