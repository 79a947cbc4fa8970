"""A saved model's recipe: the kind of graph that it knows, and the settings that made its input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.models import (
    TRAIN_SETTINGS,
    AnyModel,
    Description,
    RankerDescription,
    SavedModel,
    SavedRanker,
    TrainingGraph,
    open_model,
)
from graphmill.storage.sources import Source, copy_into, identify
from graphmill.storage.store import Store
from graphmill.tasks.data.features.categories import category_features
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.settings import Settings

# Counts and totals grow with the window, so one this much longer or shorter shifts them.
_OTHER_LENGTH = 1.5
_OPPOSITES = {
    "bipartite": ("not bipartite", "--bipartite"),
    "directed": ("undirected", "--directed and --undirected"),
    "weighted": ("unweighted", "--weight"),
}


def pin_model(url: str, store: Store) -> tuple[AnyModel, Source]:
    """Copy a model into the store, since training may replace the file while a run uses it."""
    # What is no model is refused under the user's name for it, before anything is copied.
    open_model(url)
    source = copy_into(store, identify(url, store))
    return replace(open_model(source.file.url), name=url), source


def require_match(model: SavedModel | SavedRanker, graph: StoredGraph, load: LoadSettings) -> None:
    description = model.description
    if (
        isinstance(description, Description)
        and description.embedding_dim
        and description.format == 1
    ):
        raise InputError(f"{model.name}: holds no embedding table, being of format 1; train again")
    known = description.features["given"]
    may_differ = category_features(known, graph)
    differences = _of_features(known, graph.features, may_differ)
    differences += _of_kind(description, graph, load)
    if differences:
        raise InputError(
            f"{model.name}: the model does not match {load.graph_name}: {'; '.join(differences)}"
        )


def doubts(description: Description | RankerDescription, loaded: StoredGraph) -> Iterator[str]:
    """Differences that may be meant."""
    known = description.features["given"]
    if new := sorted(category_features(known, loaded) - {*known}):
        yield f"the model was trained without the categories {_listed(new)}, and ignores them"
    if (trained := description.graph) is None or not description.features["structural"]:
        return
    for role, name in loaded.columns.items():
        if role != "time" and trained.columns.get(role, name) != name:
            yield f"--{role} is the column {name!r}, and was {trained.columns[role]!r} in training"
    then, now = trained.days, loaded.days
    if then and now and max(then / now, now / then) > _OTHER_LENGTH:
        yield (
            f"these edges span {now:,.1f} days and the model's spanned {then:,.1f}, so counts and "
            "totals are on another scale than it learnt"
        )


def training_graph(graph: StoredGraph, load: LoadSettings, checksum: str) -> TrainingGraph:
    """What a model file records, for `require_match` and `doubts`."""
    return TrainingGraph(
        bipartite=graph.bipartite,
        directed=graph.directed,
        weighted=graph.weighted,
        columns=graph.columns,
        duplicates=load.duplicates or "first",
        days=graph.days,
        checksum=checksum,
    )


def as_trained(settings: Settings, description: Description, graph: StoredGraph) -> Settings:
    """The run's settings, with the model's own wherever they decide the parts."""
    structural = bool(description.features["structural"])
    parts = min(description.partition["parts"], graph.vertices)
    return (
        settings.model_copy(update={"seed": description.seed})
        .changed("train", **description.model_dump(include=TRAIN_SETTINGS), structural=structural)
        .changed("partition", **description.partition | {"parts": parts}, enabled=True)
        .changed("approximate", **description.approximate, enabled=True)
    )


def _of_features(wanted: Sequence[str], found: Sequence[str], may_differ: set[str]) -> list[str]:
    known, given = {*wanted, *may_differ}, {*found, *may_differ}
    differences = []
    if missing := [name for name in wanted if name not in given]:
        differences.append(f"the graph lacks the features {_listed(missing)}")
    if extra := [name for name in found if name not in known]:
        differences.append(f"the model was trained without the features {_listed(extra)}")
    if differences:
        differences[-1] += f" (it takes {len(wanted):,}, and the graph has {len(found):,})"
    if any("=" in name for name in missing):
        differences.append("a text column is read only if --features names it")
    return differences


def _of_kind(
    description: Description | RankerDescription, graph: StoredGraph, load: LoadSettings
) -> list[str]:
    if (trained := description.graph) is None:
        return []
    structural = description.features["structural"]
    weighs = any(name.endswith("weight_total") for name in structural)
    timed = False
    if isinstance(description, RankerDescription):
        weighs, timed = trained.weighted, trained.days is not None
    # Training itself sees neither direction nor weights; only structural features do.
    matters = {"bipartite": True, "directed": bool(structural), "weighted": weighs}
    differences = []
    for kind, (opposite, flags) in _OPPOSITES.items():
        if matters[kind] and getattr(graph, kind) != getattr(trained, kind):
            was, now = (opposite, kind) if getattr(graph, kind) else (kind, opposite)
            differences.append(f"its graph was {was}, and this one is {now} (see {flags})")
    if timed and graph.days is None:
        differences.append("its edges had times, and these have none (see --time)")
    ends = [graph.columns.get(end) for end in ("dst", "src")]
    has_order = trained.bipartite or (trained.directed and structural)
    if has_order and all(ends) and ends == [trained.columns.get(end) for end in ("src", "dst")]:
        differences.append(f"--src and --dst are swapped: its sources were {ends[0]!r}")
    rule = load.duplicates or "first"
    if weighs and graph.weighted and rule != trained.duplicates:
        differences.append(
            f"its weight totals came from --duplicates {trained.duplicates}, and these from {rule}"
        )
    return differences


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
