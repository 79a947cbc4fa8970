"""The subcommands: each turns flags into settings, does its one thing, and prints."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from graphmill import flags, history, requests, terminal
from graphmill.configs.parsing import Values, assignments, merged
from graphmill.storage.cleanup import collect
from graphmill.storage.files import Location
from graphmill.storage.runs import Runs
from graphmill.storage.store import Store
from graphmill.tasks.data.cases import INSPECT
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.keywords import COMMON, flow_scope
from graphmill.tasks.runtime.results import RunResult, findings_of
from graphmill.tasks.runtime.runner import run_stage
from graphmill.tasks.runtime.settings import Settings, read_settings
from graphmill.tasks.runtime.terminal import Terminal

_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_store = click.option(
    "--store", default=".graphmill", metavar="DIR|URL", help="Where results are kept."
)
_set = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change any setting, such as train.epochs=50.  [repeatable]",
)
_GRAPH_STAGES = [name for name in flow_scope("pipeline") if name not in COMMON]
_MORE_FLAGS = f"The flags of {', '.join(_GRAPH_STAGES)} work here too."


def _flow_command(name: str, *shown: str) -> Callable[..., Any]:
    """Declare a command that runs a flow."""
    decorators: list[Callable[..., Any]] = [
        _json,
        _set,
        click.option(
            "--redo",
            multiple=True,
            type=click.Choice(list(registry.stages())),
            metavar="STAGE",
            help="Recompute this stage.  [repeatable]",
        ),
        click.option("--force", is_flag=True, help="Recompute every stage."),
        click.command(name, epilog=_MORE_FLAGS),
        flags.setting_flags(*shown, *COMMON, hidden=_GRAPH_STAGES),
    ]

    def declare(function: Any) -> Any:
        for decorator in decorators:
            function = decorator(function)
        return function

    return declare


def stage_command(name: str) -> click.Command:
    stage = registry.stages()[name]

    exports = stage.exported or stage.exported_alone
    common = [each for each in COMMON if exports or each not in ("output", "csv")]

    # Without a graph nothing is random or spread out, but a script may pass these to any command.
    unused = [] if stage.takes_graph else ["cluster", "seed"]

    @flags.setting_flags(
        name, *stage.also_takes, *(c for c in common if c not in unused), hidden=unused
    )
    @click.command(name, help=stage.summary)
    @click.option("--force", is_flag=True, help="Recompute this stage.")
    @_json
    def command(force: bool, as_json: bool, graph: str | None = None, **options: Any) -> None:
        values, flag_names = flags.given(options)
        settings = read_settings(None, {"load": {"graph": graph}}, values, flags=flag_names)
        result = run_stage(name, settings, Terminal(), force)
        if as_json:
            terminal.print_json(result.summary())
        else:
            terminal.print_tables(findings_of(result.output))
            terminal.print_paths(result.outputs)

    if stage.takes_graph:
        command.params.insert(0, click.Argument(["graph"]))
    return command


@_flow_command("demo")
def demo(**options: Any) -> None:
    """Run the whole pipeline on a generated labelled graph."""
    settings = requests.demo_settings(*_given(options))
    result = _launch("pipeline", settings, options)
    if "train" in result.stages and not options["as_json"]:
        from graphmill.examples.demo import against_no_approximation

        print()
        terminal.print_tables([against_no_approximation(settings, result.stages["train"])])


@_flow_command("run", "load")
@click.argument("source", metavar="CONFIG.yaml|GRAPH")
def run(source: str, **options: Any) -> None:
    """Run the whole pipeline, as a Prefect flow."""
    _launch("pipeline", requests.flow_settings("pipeline", source, *_given(options)), options)


@_flow_command("compare", "compare", "partition")
@click.argument("source", metavar="CONFIG.yaml|GRAPH")
def compare(source: str, **options: Any) -> None:
    """Train under each approximation and overlap, beside one part, and tabulate the outcome."""
    _launch("compare", requests.flow_settings("compare", source, *_given(options)), options)


@_flow_command("resume")
@click.argument("name", metavar="[RUN]", required=False)
def resume(name: str | None, **options: Any) -> None:
    """Finish a failed or killed run: by default the latest unfinished one."""
    values, flag_names = _given(options)
    store = Store.open(values.pop("store", ".graphmill"), create=False)
    from graphmill.flows import launch

    result = launch.resume(store, name, values, Terminal(), _forced(options), flag_names)
    _show(result, options["as_json"])


@flags.setting_flags(*COMMON)
@click.command()
@click.argument("config", metavar="[CONFIG.yaml]", required=False)
@click.option("--cron", metavar="EXPR", help="Run the pipeline on this schedule.")
@click.option("--timezone", metavar="TZ", help="The schedule's time zone.  [default: UTC]")
@click.option("--port", default=4200, type=click.IntRange(0, 65535), help="The UI's port.")
@click.option("--name", help="The deployments' name.  [default: the config file's]")
@_set
def serve(
    config: str | None,
    cron: str | None,
    timezone: str | None,
    port: int,
    name: str | None,
    **options: Any,
) -> None:
    """Start Prefect's server and UI on 127.0.0.1, or use PREFECT_API_URL, and serve the flows."""
    values, flag_names = _given(options)
    settings = read_settings(config, values, flags=flag_names)
    from graphmill.flows import serve

    name = name or (Path(config).stem if config else "default")
    serve.serve(settings, name, cron, timezone, port, Terminal())


@flags.setting_flags("store", "output", "csv", "cluster.threads", hidden=["cluster", "seed"])
@click.command()
@click.argument("vertex_id", metavar="ID")
@click.option("--run", metavar="RUN", help="A run, or a ranking's key.  [default: the latest]")
@click.option("--hops", default=1, metavar="N", help="How far to look, up to 3.  [default: 1]")
@click.option("--side", metavar="src|dst", help="For an id on both sides of a bipartite graph.")
@click.option("--within", metavar="AGE", help="Only cycles that close in this time, such as 7d.")
@click.option("--html", metavar="FILE", help="Write the case as a page, with a drawing.")
@click.option("--force", is_flag=True, help="Work the case out again.")
@_json
def inspect(vertex_id: str, as_json: bool, **options: Any) -> None:
    """Show one account's case in a ranking: its rank, reasons, neighbours, ring and cycles."""
    from graphmill.tasks.data.cases import inspection

    values, flag_names = flags.given(options)
    settings = read_settings(None, values, flags=flag_names)
    own = {name: options[name] for name in ("run", "hops", "side", "within", "html", "force")}
    result = inspection.inspect(settings, Terminal(), vertex_id, **own)
    if as_json:
        terminal.print_json(result.summary())
    else:
        terminal.print_tables(findings_of(result.output))
        terminal.print_paths(result.outputs | {"page": own["html"] or result.metrics["page"]})


@click.command(context_settings={"show_default": True})
@click.argument("folder")
@click.option(
    "--payments",
    "count",
    default=600_000,
    type=click.IntRange(1),
    metavar="N",
    help="Payments in all.",
)
@click.option("--days", default=60, type=click.IntRange(1, 1800), metavar="N", help="Days of them.")
@click.option(
    "--until",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DATE",
    help="The day after the last.  [default: today, in UTC]",
)
@click.option("--seed", default=0, type=click.IntRange(0), metavar="N", help="Seed of everything.")
@_json
def payments(
    folder: str, count: int, days: int, until: datetime | None, seed: int, as_json: bool
) -> None:
    """Write made-up card payments into FOLDER, a Parquet file a day, with planted fraud rings."""
    from graphmill.examples.payments import write_payments

    end = (until or datetime.now(UTC)).date()
    made = write_payments(Location.of(folder), count, days, end, seed)
    if as_json:
        terminal.print_json(made)
    else:
        terminal.print_tables([Table("Made-up payments", list(made), [list(made.values())])])


@click.command()
@click.argument("names", metavar="[RUN [RUN]]", nargs=-1)
@click.option("--last", default=20, type=click.IntRange(1), metavar="N", help="Runs to list.")
@_store
@_json
def runs(names: Sequence[str], last: int, store: str, as_json: bool) -> None:
    """List runs, show one, or show what changed between two.

    A RUN is an id, its first or last characters, or `latest`.
    """
    if len(names) > 2:
        raise click.UsageError("Name at most two runs.")
    known = Runs(Store.open(store, create=False))
    chosen = [known.get(name) for name in names]
    summary: Any
    if not chosen:
        summary = {"runs": [history.overview(known, run) for run in known.all()[-last:]]}
        tables = [history.listing(summary["runs"])]
    elif len(chosen) == 1:
        summary = asdict(chosen[0]) | history.overview(known, chosen[0])
        tables = history.details(known, chosen[0])
    else:
        summary, tables = history.changes(*chosen), history.change_tables(*chosen)
    terminal.print_json(summary) if as_json else terminal.print_tables(tables)


@click.command(context_settings={"show_default": True})
@click.option("--keep", default=5, type=click.IntRange(0), metavar="N", help="Newest runs to keep.")
@click.option(
    "--days", default=7.0, type=click.FloatRange(0, 1e5), help="Also keep everything this recent."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@_store
@_json
def gc(keep: int, days: float, dry_run: bool, store: str, as_json: bool) -> None:
    """Free the space that no kept or running run needs."""
    folders = [*registry.stages(), INSPECT]
    garbage = collect(Store.open(store, create=False), folders, keep, days, dry_run)
    total = sum(garbage.folders.values())
    if as_json:
        terminal.print_json({"dry_run": dry_run, "bytes": total, **asdict(garbage)})
        return
    verb = "Would remove" if dry_run else "Removed"
    if garbage.folders:
        rows = list(garbage.folders.items())
        terminal.print_tables([Table(verb, ["folder", "bytes"], rows, units={"bytes": "bytes"})])
    print(f"{verb} {len(garbage.runs)} runs and {total / 1e6:,.1f} MB.")


@click.command()
@click.option("--scheduler", metavar="ADDRESS", help="Also examine this Dask scheduler's workers.")
@_store
@_json
def doctor(scheduler: str | None, store: str, as_json: bool) -> None:
    """Show the GPUs, the versions and what each stage would use, and check every GPU path against
    the CPU. It exits with 1 if a check fails."""
    from graphmill.doctor import report

    report(scheduler, store, as_json)


def _given(options: Values) -> tuple[Values, dict[str, str]]:
    values, flag_names = flags.given(options)
    return merged(values, assignments(options["changes"])), flag_names


def _forced(options: Values) -> Sequence[str]:
    return list(registry.stages()) if options["force"] else list(options["redo"])


def _launch(flow: str, settings: Settings, options: Values) -> RunResult:
    from graphmill.flows.launch import launch

    result = launch(flow, settings, Terminal(), _forced(options))
    _show(result, options["as_json"])
    return result


def _show(result: RunResult, as_json: bool) -> None:
    if as_json:
        terminal.print_json(result.summary())
    elif not result.failure:
        print()
        for stage in result.stages.values():
            # The first table is a stage's main finding; the report has the rest.
            tables = [found for found in findings_of(stage.output) if isinstance(found, Table)]
            terminal.print_tables(tables[:1])
        terminal.print_tables(result.comparison.findings() if result.comparison else [])
        paths = {"run": result.run, "report": result.report, "vertices": result.vertices}
        terminal.print_paths({name: path for name, path in paths.items() if path})
    if result.failure:
        raise result.failure
