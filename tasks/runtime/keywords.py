"""Which setting each flag and each keyword reaches, and settings from keywords."""

import difflib
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic.fields import FieldInfo

from graphmill.configs.base import Section
from graphmill.configs.errors import InputError
from graphmill.configs.parsing import Values, merged, nested
from graphmill.storage.store import Store
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.results import Origin, RunResult, StageResult
from graphmill.tasks.runtime.settings import Settings, fields, read_settings

# What every command and function takes.
COMMON = ("cluster", "store", "output", "csv", "seed")
# Where two settings have one name, the first takes the keyword. These come before any other
# stage, so that a new one cannot take over a keyword of a whole run.
_FIRST = ("load", "mine", "traverse", "partition", "approximate", "train", "predict", *COMMON)


def stage_scope(name: str) -> list[str]:
    """The sections and settings that a stage's command and function take."""
    return [name, *registry.stages()[name].also_takes, *COMMON]


def flow_scope(flow: str) -> list[str]:
    """The sections and settings that a whole run takes."""
    others = [name for name, stage in registry.stages().items() if stage.takes_graph]
    own = ["compare"] if flow == "compare" else []
    return list(dict.fromkeys([*own, *_FIRST, *(name for name in others if name != "report")]))


def keywords(scope: Iterable[str]) -> dict[str, tuple[str, FieldInfo]]:
    """Each keyword's setting, by its dotted name, and that setting's declaration."""
    known: dict[str, tuple[str, FieldInfo]] = {}
    for name in scope:
        for setting, field in fields(name):
            known.setdefault(setting.rpartition(".")[2], (setting, field))
    return known


def keyword_values(options: Mapping[str, Any], scope: Iterable[str]) -> Values:
    """Keywords as nested settings. Any section may also be given whole, as `train={…}`."""
    known = keywords(scope)
    values: Values = {}
    for name, value in options.items():
        if isinstance(value, Section):
            value = value.model_dump(exclude_unset=True)
        if name in Settings.model_fields and isinstance(value, Mapping):
            values = merged(values, {name: value})
        elif name in known:
            values = merged(values, nested(known[name][0], value))
        else:
            near = difflib.get_close_matches(name, known, n=1)
            raise InputError(
                f"unknown option `{name}`" + (f"; did you mean `{near[0]}`?" if near else "")
            )
    return values


def origin_of(graph: object) -> Origin | None:
    """Where the graph is stored, if it is given as an earlier call's result."""
    if isinstance(graph, RunResult):
        graph = graph.stages.get("load")
    if not isinstance(graph, StageResult):
        return None
    if graph.origin is None:
        raise InputError(f"a result of {graph.stage} is about no graph")
    return graph.origin


def with_graph(config: Any, graph: object, values: Values, flags: Mapping[str, str]) -> Settings:
    """Settings for a graph given as a path, a result, or an object, which is put in the store."""
    if origin := origin_of(graph):
        inherited = {"store": origin.store, "load": origin.settings.model_dump()}
        graph, values = None, merged(inherited, values)
    values = _with_test_stored(config, values, flags)
    load = dict(values.get("load") or {})
    nodes = load.get("nodes")
    if _is_path(graph) and _is_path(nodes):
        load |= {} if graph is None else {"graph": graph}
    else:
        from graphmill.storage.objects import stage_objects

        rest = read_settings(config, {**values, "load": {}}, flags=flags)
        load.pop("nodes", None)
        given = rest.load.graph if graph is None else graph
        load = stage_objects(given, nodes, Store.open(rest.store)) | load
    return read_settings(config, {**values, "load": load}, flags=flags)


def _with_test_stored(config: Any, values: Values, flags: Mapping[str, str]) -> Values:
    """`recommend`'s test edges may be an object, as the graph may."""
    own = values.get("recommend")
    if not isinstance(own, Mapping) or _is_path(own.get("test")):
        return values
    from graphmill.storage.objects import stage_objects

    rest = read_settings(config, {**values, "load": {}, "recommend": {}}, flags=flags)
    stored = stage_objects(own["test"], None, Store.open(rest.store))["graph"]
    return {**values, "recommend": {**own, "test": stored}}


def _is_path(value: object) -> bool:
    return value is None or isinstance(value, str | os.PathLike)
