"""The settings of a whole run, from what the command or the function was given."""

import os
from collections.abc import Mapping

from graphmill.configs.errors import SettingsError
from graphmill.configs.parsing import Values, is_config, merged
from graphmill.storage.store import Store
from graphmill.tasks.runtime.keywords import with_graph
from graphmill.tasks.runtime.settings import Settings, read_settings
from graphmill.tasks.runtime.terminal import Terminal


def flow_settings(
    flow: str, source: object, values: Values, flags: Mapping[str, str] = {}
) -> Settings:
    """`source` is a config file, a graph, or settings. A refusal is recorded as a failed run."""
    config = source if isinstance(source, str | os.PathLike) and is_config(source) else None
    if isinstance(source, Settings):
        values, source = merged(source.model_dump(), values), None
    try:
        settings = with_graph(config, None if config else source, values, flags)
        settings.require_graph()
    except SettingsError as error:
        from graphmill.flows.refusals import record_refusal

        for problem in record_refusal(flow, error.values, str(error)):
            Terminal().warn(problem)
        raise
    return settings


def demo_settings(values: Values, flags: Mapping[str, str] = {}) -> Settings:
    """Write the demo's graph into the store, and give the settings that run it."""
    from graphmill.examples.demo import write_demo

    settings = read_settings(
        None, {"report": {"title": "Hobbies and neighbours"}}, values, flags=flags
    )
    folder = Store.open(settings.store).root / "inputs" / f"demo-{settings.seed}"
    write_demo(folder, settings.seed)
    return settings.changed("load", graph=folder.url)
