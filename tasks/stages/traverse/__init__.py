"""The traverse stage: ranks, distances, centralities and components."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.offer import FeatureOffer
from graphmill.tasks.runtime.stage import GRAPH, GpuWork, Stage

if TYPE_CHECKING:
    from graphmill.configs.traverse import TraverseSettings

# The algorithms whose values are features. A distance says more of its source than of a vertex.
CENTRALITIES = ("pagerank", "betweenness", "cores", "components")
DIVIDED_GPU_PATH = "divided traversal"
_DESCRIPTIONS = {
    "pagerank": "PageRank relative to the mean",
    "betweenness": "betweenness",
    "cores": "core number",
    "component_size": "size of the connected component",
}


def _for_model(own: TraverseSettings, saved: Mapping[str, Any]) -> dict[str, Any]:
    """Algorithms that the run asks for are computed as well."""
    trained = type(own).model_validate(saved)
    needed = [name for name in trained.algorithms if name in CENTRALITIES]
    if trained.personalise:
        needed = [name for name in needed if name != "pagerank"]
    if not needed:
        return {}
    relevant = {"damping", "tolerance", "max_iterations", "iterations", "weighted", "samples"}
    return trained.model_dump(include=relevant) | {
        "algorithms": [*needed, *(own.algorithms if own.enabled else [])],
        "personalise": [] if "pagerank" in needed else own.personalise,
        "enabled": True,
    }


STAGE = Stage(
    name="traverse",
    summary="Compute PageRank, distances, betweenness, components or core numbers.",
    settings="graphmill.configs.traverse:TraverseSettings",
    body="graphmill.tasks.stages.traverse.body:run",
    version=5,
    reads={"load": (*GRAPH, "weighted")},
    after=("mine",),
    opt_in=False,
    also_hashed=lambda request: (
        {"seed": request.settings.seed} if request.options.is_sampled else {}
    ),
    form=("enabled", "algorithms", "source"),
    report="graphmill.tasks.stages.traverse.report:sections",
    features=FeatureOffer(
        "values",
        "graphmill.tasks.stages.traverse.features:columns",
        settings_for_model=_for_model,
        also_hashed=lambda own: {"personalised": True} if own.personalise else {},
        settings_for_table=lambda own, _: {"algorithms": [*own.algorithms, "pagerank", "cores"]},
        describe=lambda name: _DESCRIPTIONS[name],
    ),
    gpu_paths={
        DIVIDED_GPU_PATH: GpuWork("cupy", "graphmill.engines.traversal.cuda.sweeps_check:check")
    },
    per_vertex=("values",),
    exported=("values",),
)
