"""The settings of a whole run, from what the command or the function was given."""

import os
from collections.abc import Mapping

from graphmill.configs.parsing import Values, is_config, merged
from graphmill.storage.store import Store
from graphmill.tasks.runtime.keywords import with_graph
from graphmill.tasks.runtime.settings import Settings, read_settings


def flow_settings(source: object, values: Values, flags: Mapping[str, str] = {}) -> Settings:
    """`source` is a config file, a graph, or settings."""
    if isinstance(source, Settings):
        return with_graph(None, None, merged(source.model_dump(), values), flags)
    if isinstance(source, str | os.PathLike) and is_config(source):
        return with_graph(source, None, values, flags)
    return with_graph(None, source, values, flags)


def demo_settings(values: Values, flags: Mapping[str, str] = {}) -> Settings:
    """Write the demo's graph into the store, and give the settings that run it."""
    from graphmill.examples.demo import write_demo

    settings = read_settings(
        None, {"report": {"title": "Hobbies and neighbours"}}, values, flags=flags
    )
    folder = Store.open(settings.store).root / "inputs" / f"demo-{settings.seed}"
    write_demo(folder, settings.seed)
    return settings.changed("load", graph=folder.url)
