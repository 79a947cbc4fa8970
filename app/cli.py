"""The `graphmill` command. Each subcommand is built only when it is asked for."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from graphmill.configs.errors import InputError, RunFailed, StageFailed
from graphmill.tasks.runtime import interrupts, registry
from graphmill.tasks.runtime.stage import Stage

# Each is a function of that name in `graphmill.commands`.
_COMMANDS = {
    "demo": "Run the whole pipeline on a generated graph.",
    "run": "Run the whole pipeline on a config file or a graph.",
    "resume": "Finish a failed or killed run.",
    "serve": "Start Prefect's server and UI, and serve the flows.",
    "compare": "Train under each approximation, beside one part.",
    "inspect": "Show one account's case: its rank, reasons, neighbours, ring and cycles.",
    "payments": "Write made-up payments with fraud rings, to try a nightly job on.",
    "runs": "List runs, or show what changed between two.",
    "gc": "Free the space that no kept run needs.",
    "doctor": "Show the machine's GPUs and versions, and check each GPU path.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS, *_summaries(registry.stages())]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        commands = import_module("graphmill.commands")
        command: click.Command = (
            getattr(commands, cmd_name)
            if cmd_name in _COMMANDS
            else commands.stage_command(cmd_name)
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with interrupts.on_forced_exit(_say_cancelled):
                return super().invoke(ctx)
        except (KeyboardInterrupt, Exception) as error:
            if isinstance(error, Exception) and not interrupts.signalled.is_set():
                raise
            _say_cancelled()
            sys.exit(1)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))
        with formatter.section("One stage, and what it needs"):
            stages = registry.stages() if registry.may_have_plugins() else registry.built_in()
            formatter.write_dl(list(_summaries(stages).items()))


def _summaries(stages: dict[str, Stage]) -> dict[str, str]:
    """The report is of a whole run, so it has no command."""
    return {name: stage.summary for name, stage in stages.items() if name != "report"}


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="graphmill", prog_name="graphmill")
def graphmill() -> None:
    """From a table of edges to a ranked list with reasons, recommendations, pattern counts,
    communities and centralities, and a forecast of the training on a cluster's network."""


def main() -> None:
    # Imports make millions of objects that all stay. Searching them for garbage, again and again
    # and once more on the way out, would take seconds.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Looking for its plugins would read every installed package's metadata once more.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # A scheduler's SIGTERM must stop the workers just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # `serve` takes its time, to stop the runs that it has started.
    if sys.argv[1:2] != ["serve"]:
        interrupts.exit_soon_after_a_signal()
    try:
        graphmill(prog_name="graphmill")
    except InputError as error:
        _fail(str(error), 2)
    except RunFailed as error:
        _fail(str(error), 2 if error.bad_input else 1)
    except Exception as error:
        from graphmill.storage.faults import cause, is_transient

        expected = isinstance(error, OSError | StageFailed) or is_transient(error)
        if os.environ.get("GRAPHMILL_DEBUG") or not expected:
            raise
        _fail(cause(error), 1)


def _say_cancelled() -> None:
    click.echo("cancelled; finished work is kept, and will be reused", err=True)


def _fail(message: str, status: int) -> None:
    click.echo(f"error: {message}", err=True)
    sys.exit(status)
