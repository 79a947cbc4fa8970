"""The subcommands: each turns flags into settings, calls the API and prints."""

from typing import Any

import click

from graphmill import flags, terminal
from graphmill.configs.parsing import read_settings
from graphmill.tasks import stages
from graphmill.tasks.outcome import findings_of
from graphmill.tasks.runner import run_stage

_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def stage_command(name: str) -> click.Command:
    stage = stages.stage(name)
    takes_graph = name == "load" or "load" in stage.flags

    @flags.setting_flags(name, *stage.flags, "cluster", "store", "output", "seed")
    @click.command(name, help=stage.summary)
    @click.option("--force", is_flag=True, help="Recompute this stage.")
    @_json
    def command(force: bool, as_json: bool, graph: str | None = None, **options: Any) -> None:
        values, blamed = flags.given(options)
        settings = read_settings(None, {"load": {"graph": graph}}, values, flags=blamed)
        result = run_stage(name, settings, terminal.Terminal(), force)
        if as_json:
            terminal.print_json(result.summary())
        else:
            terminal.print_tables(findings_of(result.output))
            terminal.print_paths(result.outputs)

    if takes_graph:
        command.params.insert(0, click.Argument(["graph"]))
    return command
