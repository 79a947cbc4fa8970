"""Running stages: work out the key, then reuse the output or make and publish it."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from itertools import chain
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.configs.settings import Settings
from graphmill.engines.errors import Refusal
from graphmill.storage.faults import writing
from graphmill.storage.files import Location, digest
from graphmill.storage.leases import Lease
from graphmill.storage.outputs import Output
from graphmill.storage.readers.partitions import hive_keys
from graphmill.storage.sources import (
    SETTLING_SECONDS,
    Source,
    SourceChanged,
    identify,
    is_being_written,
    require_unchanged,
    wait_to_settle,
)
from graphmill.storage.store import DamagedOutput, Store
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.runtime import findings, registry
from graphmill.tasks.runtime.context import Context, Request
from graphmill.tasks.runtime.export import export, stage_files
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import FINDINGS_FILE, Outcome, Skipped, StageResult
from graphmill.tasks.runtime.stage import EVERYTHING, Result, Stage

Listing = Mapping[str, Sequence[str]]

# How often a stage starts afresh on inputs that keep changing.
_READINGS = 3


@dataclass
class Runner:
    """Runs the stages of one run, one at a time, and remembers how each ended."""

    settings: Settings
    store: Store
    cluster: Cluster
    # Told each stage's key before the store is asked for it.
    claim: Callable[[str, str], None]
    force: Collection[str] = ()
    command: str | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def run(self, name: str, listener: Listener, files: Listing | None = None) -> Outcome:
        """Run a stage whose inputs have ended. `files` replaces its own listing of its sources."""
        stage = registry.stage(name)
        try:
            with listener.running(name):
                outcome = self._run(stage, listener, files)
        except Refusal as refusal:
            raise InputError(f"{name}: {refusal}") from None
        if isinstance(outcome, StageResult):
            stage.verify(self.settings, outcome.metrics)
        self.outcomes[name] = outcome
        return outcome

    def plan(self, targets: Iterable[str]) -> list[str]:
        """The stages that the targets need next. What load found can decide, so it runs first."""
        loaded = self.outcomes["load"]
        graph = loaded.metrics if isinstance(loaded, StageResult) else {}
        self.settings, needed = registry.plan(self.settings, targets, graph)
        return needed

    def _run(self, stage: Stage, listener: Listener, files: Listing | None) -> Outcome:
        if stage.name == "load" and self.settings.load.graph is None:
            return Skipped("load", "no graph is given")
        if not getattr(self.settings, stage.name).enabled:
            return Skipped(stage.name, f"{stage.name} is not enabled")
        reads, inputs, skipped = stage.reads(self.settings), {}, {}
        for name in reads:
            earlier = self.outcomes[name]
            if isinstance(earlier, StageResult):
                inputs[name] = earlier.output
            elif name in stage.optional:
                skipped[name] = earlier.reason
            else:
                return Skipped(stage.name, earlier.reason)
        request = Request(self.settings, inputs, skipped, self.store, self.cluster, self.command)
        if reason := stage.skip(request):
            return Skipped(stage.name, reason)

        listing = stage.sources(self.settings) if files is None else files
        for left in reversed(range(_READINGS)):
            try:
                return self._reuse_or_make(stage, request, reads, listing, listener)
            except SourceChanged as change:
                url = str(change)
                if left:
                    listener.warn(f"{url} changed while it was read, so {stage.name} starts again")
                    time.sleep(SETTLING_SECONDS)
        raise InputError(
            f"{url}: changed each of the {_READINGS} times that it was read, so it is probably "
            "still being written; run again when it is complete"
        )

    def _reuse_or_make(
        self, stage: Stage, request: Request, reads: Listing, listing: Listing, listener: Listener
    ) -> StageResult:
        sources = {
            role: [identify(url, self.store) for url in urls] for role, urls in listing.items()
        }
        recipe = _recipe(stage, request, reads, sources)
        key = digest(recipe)[:16]
        self.claim(stage.name, key)
        if stage.name in self.force:
            self.store.checkpoints(stage.name, key).folder.remove()
        elif output := self._reusable(stage.name, key, listener):
            for warning in output.manifest["warnings"]:
                listener.warn(warning)
            return StageResult(output, cached=True)

        draft, kept = self.store.draft(stage.name, key), self.store.checkpoints(stage.name, key)
        context = Context(
            **vars(request), sources=sources, draft=draft, checkpoints=kept, listener=listener
        )
        try:
            with writing(self.store.root.url):
                return StageResult(self._make(stage, context, recipe), cached=False)
        except Exception as error:
            with suppress(OSError):
                draft.folder.remove()
                if isinstance(error, SourceChanged):
                    kept.folder.remove()
            raise

    def _reusable(self, name: str, key: str, listener: Listener) -> Output | None:
        try:
            return self.store.find(name, key)
        except DamagedOutput as damage:
            listener.warn(f"the stored output of {name} is damaged, and will be rebuilt: {damage}")
            return None

    def _make(self, stage: Stage, context: Context, recipe: dict[str, Any]) -> Output:
        start = time.perf_counter()
        with _sources_checked(context):
            result: Result = import_module(stage.body).run(context)
        shown = plain([findings.encode(finding) for finding in result.findings])
        (context.draft.folder / FINDINGS_FILE).write_json(shown)
        facts = {
            "recipe": recipe,
            "settings": getattr(self.settings, stage.name).model_dump(mode="json"),
            "cluster": self.settings.cluster.model_dump(mode="json"),
            "inputs": {name: output.key for name, output in context.inputs.items()},
            "device": result.device,
            "seconds": {"total": time.perf_counter() - start, **context.seconds},
            "metrics": result.metrics,
            "warnings": context.warnings,
        }
        return self.store.publish(context.draft, plain(facts))


def run_stage(
    name: str, settings: Settings, listener: Listener, force: bool = False
) -> StageResult:
    """Run one stage and what it needs, without Prefect."""
    store, settings = Store.open(settings.store), settings.at_start()
    with Cluster(settings.cluster, store.root) as cluster, Lease(store) as lease:
        runner = Runner(settings, store, cluster, lease.claim, [name] if force else [], name)
        outcome = runner.run("load", listener)
        for each in runner.plan([name]):
            outcome = runner.run(each, listener)
        if isinstance(outcome, Skipped):
            raise InputError(f"{name}: {outcome.reason}")
        if settings.output:
            _export_alone(outcome, settings, Location.of(settings.output), listener)
    return outcome


def _export_alone(
    result: StageResult, settings: Settings, folder: Location, listener: Listener
) -> None:
    stage = registry.stage(result.stage)
    files = stage_files(result, [*stage.exported, *stage.exported_alone], settings.csv)
    if not files:
        listener.warn(f"{stage.name} has no result tables, so nothing is written to {folder}")
        return
    inputs = {os.path.realpath(url) for urls in stage.sources(settings).values() for url in urls}
    for name in files:
        if os.path.realpath((folder / name).url) in inputs:
            raise InputError(f"output {folder}: {name} is an input, and would be overwritten")
    export(files, folder, None, listener)


@contextmanager
def _sources_checked(context: Context) -> Iterator[None]:
    """Raise `SourceChanged` unless the block read the very files that the key names.

    A file that changed may also be why the block failed, so they are checked then too.
    """
    try:
        yield
    except Exception:
        _check_sources(context)
        raise
    _check_sources(context)


def _check_sources(context: Context) -> None:
    for source in chain.from_iterable(context.sources.values()):
        if is_open := is_being_written(source):
            wait_to_settle(source)
        require_unchanged(source)
        if is_open and is_being_written(source):
            context.listener.warn(f"{source.url}: is open for writing, and may be incomplete")


def plain(value: Any) -> Any:
    """The value in JSON's own types. What is not finite becomes null."""
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _recipe(
    stage: Stage, request: Request, reads: Listing, sources: Mapping[str, Sequence[Source]]
) -> dict[str, Any]:
    """Everything that decides the output's content."""
    inputs: dict[str, Any] = {}
    for name, output in request.inputs.items():
        if reads[name] == EVERYTHING:
            inputs[name] = [output.key, output.folder.name]
        else:
            metrics = output.manifest["metrics"]
            inputs[name] = {
                item: [output.checksum(item), metrics.get(item)] for item in reads[name]
            }
    recipe = {
        "stage": stage.name,
        "version": stage.version,
        "settings": getattr(request.settings, stage.name).identity(),
        "also": stage.also_hashed(request),
        "inputs": inputs,
        # A file's name can decide its format, and its Hive folders its time.
        "sources": {
            role: [
                [source.file.name, source.checksum, *hive_keys(source.url).items()]
                for source in files
            ]
            for role, files in sources.items()
        },
    }
    return dict(plain(recipe))
