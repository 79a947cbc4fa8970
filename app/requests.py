"""From what a caller gave, by flag or by keyword, to a run's settings."""

import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from graphmill.configs.base import Section
from graphmill.configs.errors import InputError
from graphmill.configs.parsing import Values, fields, is_config, merged, nested, read_settings
from graphmill.configs.settings import Settings
from graphmill.storage.store import Store
from graphmill.tasks.runtime import registry

# What every command and function takes.
COMMON = ("cluster", "store", "output", "csv", "seed")
# The stages whose options a whole run takes too.
GRAPH_STAGES = ("load", "mine", "traverse", "partition", "approximate", "train", "predict")


def keyword_values(options: Mapping[str, Any], reach: Sequence[str]) -> Values:
    """Keywords as nested settings. One that is no section is looked up in those within `reach`."""
    known: dict[str, str] = {}
    for name in [*reach, *COMMON]:
        for setting, _ in fields(name):
            known.setdefault(setting.rpartition(".")[2], setting)
    values: Values = {}
    for name, value in options.items():
        if isinstance(value, Section):
            value = value.model_dump(exclude_unset=True)
        if name in Settings.model_fields and isinstance(value, Mapping):
            values = merged(values, {name: value})
        elif name in known:
            values = merged(values, nested(known[name], value))
        else:
            near = difflib.get_close_matches(name, known, n=1)
            raise InputError(
                f"unknown option `{name}`" + (f"; did you mean `{near[0]}`?" if near else "")
            )
    return values


def stage_settings(name: str, graph: object, options: Mapping[str, Any]) -> Settings:
    values = keyword_values(options, [name, *registry.stage(name).flags])
    return _with_graph(None, graph, values, {})


def flow_settings(source: object, values: Values, flags: Mapping[str, str] = {}) -> Settings:
    """`source` is a config file, a graph, or settings."""
    if isinstance(source, Settings):
        return _with_graph(None, None, merged(source.model_dump(), values), flags)
    if isinstance(source, str | os.PathLike) and is_config(source):
        return _with_graph(source, None, values, flags)
    return _with_graph(None, source, values, flags)


def demo_settings(values: Values, flags: Mapping[str, str] = {}) -> Settings:
    """Write the demo's graph into the store, and give the settings that run it."""
    from graphmill.examples.demo import write_demo

    settings = read_settings(
        None, {"report": {"title": "Hobbies and neighbours"}}, values, flags=flags
    )
    folder = Store.open(settings.store).root / "inputs" / f"demo-{settings.seed}"
    write_demo(folder, settings.seed)
    return settings.changed("load", graph=folder.url)


def _with_graph(config: Any, graph: object, values: Values, flags: Mapping[str, str]) -> Settings:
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


def _is_path(value: object) -> bool:
    return value is None or isinstance(value, str | os.PathLike)
