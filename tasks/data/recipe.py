"""Whether a graph is of the kind that a model knows, and the settings that make its features."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.configs.mine import MineSettings
from graphmill.configs.settings import Settings
from graphmill.configs.traverse import TraverseSettings
from graphmill.storage.models import TRAIN_SETTINGS, Description, SavedModel
from graphmill.storage.outputs import Output
from graphmill.tasks.stages.approximate import CENTRALITIES, given_names
from graphmill.tasks.stages.load import days_spanned

# Counts and totals grow with the window, so one this much longer or shorter shifts them.
_OTHER_LENGTH = 1.5
_OPPOSITES = {
    "bipartite": ("not bipartite", "--bipartite"),
    "directed": ("undirected", "--directed and --undirected"),
    "weighted": ("unweighted", "--weight"),
}


def require_match(model: SavedModel, graph: Mapping[str, Any], load: LoadSettings) -> None:
    """`graph` is load's metrics."""
    description = model.description
    if description.embedding_dim and description.format == 1:
        raise InputError(f"{model.file}: holds no embedding table, being of format 1; train again")
    differences = _of_features(description.features["given"], given_names(graph))
    differences += _of_kind(description, graph, load)
    if differences:
        raise InputError(
            f"{model.file}: the model does not match {load.graph}: {'; '.join(differences)}"
        )


def doubts(description: Description, loaded: Output) -> Iterator[str]:
    """Differences that may be meant."""
    if (trained := description.graph) is None or not description.features["structural"]:
        return
    for role, name in loaded.metrics["columns"].items():
        if role != "time" and trained.columns.get(role, name) != name:
            yield f"--{role} is the column {name!r}, and was {trained.columns[role]!r} in training"
    then, now = trained.days, days_spanned(loaded.metrics)
    if then and now and max(then / now, now / then) > _OTHER_LENGTH:
        yield (
            f"these edges span {now:,.1f} days and the model's spanned {then:,.1f}, so counts and "
            "totals are on another scale than it learnt"
        )


def as_trained(settings: Settings, description: Description, vertices: int) -> Settings:
    """The run's settings, with the model's own wherever they decide a feature or a part."""
    structural = bool(description.features["structural"])
    parts = min(description.partition["parts"], vertices)
    settings = (
        settings.model_copy(update={"seed": description.seed})
        .changed("train", **description.model_dump(include=TRAIN_SETTINGS), structural=structural)
        .changed("partition", **description.partition | {"parts": parts}, enabled=True)
        .changed("approximate", **description.approximate, enabled=True)
    )
    if description.mine is not None:
        settings = settings.changed("mine", **_mining(settings.mine, description.mine))
    if description.traverse is not None:
        settings = settings.changed("traverse", **_walks(settings.traverse, description.traverse))
    return settings


def _mining(own: MineSettings, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Patterns that the run asks for are counted as well."""
    trained = MineSettings.model_validate(stored)
    needed = [pattern for pattern in trained.chosen_patterns() if ":" not in pattern]
    return {
        "patterns": list(dict.fromkeys([*needed, *own.patterns])),
        "motifs": trained.motifs or own.motifs,
        "induced": trained.induced,
        "estimate": False,
        "enabled": True,
    }


def _walks(own: TraverseSettings, stored: Mapping[str, Any]) -> dict[str, Any]:
    trained = TraverseSettings.model_validate(stored)
    needed = [name for name in trained.algorithms if name in CENTRALITIES]
    if trained.personalise:
        needed = [name for name in needed if name != "pagerank"]
    if not needed:
        return {}
    deciding = {"damping", "tolerance", "max_iterations", "iterations", "weighted", "samples"}
    return trained.model_dump(include=deciding) | {
        "algorithms": [*needed, *(own.algorithms if own.enabled else [])],
        "personalise": [] if "pagerank" in needed else own.personalise,
        "enabled": True,
    }


def _of_features(wanted: Sequence[str], found: Sequence[str]) -> list[str]:
    known, given = set(wanted), set(found)
    differences = []
    if missing := [name for name in wanted if name not in given]:
        differences.append(f"the graph lacks the features {_listed(missing)}")
    if extra := [name for name in found if name not in known]:
        differences.append(f"the model was trained without the features {_listed(extra)}")
    if differences:
        differences[-1] += f" (it takes {len(wanted):,}, and the graph has {len(found):,})"
    return differences


def _of_kind(description: Description, graph: Mapping[str, Any], load: LoadSettings) -> list[str]:
    if (trained := description.graph) is None:
        return []
    structural = description.features["structural"]
    weighs = any(name.endswith("weight_total") for name in structural)
    # Training itself sees neither direction nor weights; only structural features do.
    matters = {"bipartite": True, "directed": bool(structural), "weighted": weighs}
    differences = []
    for kind, (opposite, flags) in _OPPOSITES.items():
        if matters[kind] and graph[kind] != getattr(trained, kind):
            was, now = (opposite, kind) if graph[kind] else (kind, opposite)
            differences.append(f"its graph was {was}, and this one is {now} (see {flags})")
    ends = [graph["columns"].get(end) for end in ("dst", "src")]
    has_order = trained.bipartite or (trained.directed and structural)
    if has_order and all(ends) and ends == [trained.columns.get(end) for end in ("src", "dst")]:
        differences.append(f"--src and --dst are swapped: its sources were {ends[0]!r}")
    rule = load.duplicates or "first"
    if weighs and graph["weighted"] and rule != trained.duplicates:
        differences.append(
            f"its weight totals came from --duplicates {trained.duplicates}, and these from {rule}"
        )
    return differences


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
