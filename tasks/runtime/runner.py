"""Running stages: work out the key, then reuse the stored output, or make and publish it."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

from graphmill.configs.addresses import masked
from graphmill.configs.cluster import ClusterSettings
from graphmill.configs.errors import InputError
from graphmill.engines.errors import Refusal
from graphmill.storage.faults import writing
from graphmill.storage.files import Location, digest
from graphmill.storage.leases import Lease
from graphmill.storage.outputs import Output
from graphmill.storage.rankings import remember_ranking
from graphmill.storage.readers.partitions import hive_keys
from graphmill.storage.sources import Source, SourceChanged, identify
from graphmill.storage.store import DamagedOutput, Store
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.prepared import HANDOVER, Handover
from graphmill.tasks.runtime import findings, planner, registry
from graphmill.tasks.runtime.context import Context, Request
from graphmill.tasks.runtime.export import export, stage_files
from graphmill.tasks.runtime.plan import Plan
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import FINDINGS_FILE, Origin, Outcome, Skipped, StageResult
from graphmill.tasks.runtime.settings import Settings
from graphmill.tasks.runtime.source_checks import checked_afterwards, retry_on_change
from graphmill.tasks.runtime.stage import EVERYTHING, Result, Stage, resolved

# The URLs of a stage's files from outside the store, by role.
Listing = Mapping[str, Sequence[str]]
OpenCluster = Callable[[ClusterSettings, Location], AbstractContextManager[Cluster]]


@dataclass
class Runner:
    """Runs the stages of one run: load, then `settle`, then each of `plan.stages` in turn."""

    plan: Plan
    store: Store
    cluster: Cluster
    # Called with a stage's name and key before the store is asked for it, so that `gc` spares it.
    claim: Callable[[str, str], None]
    # Stages to recompute even if the store has their output.
    force: Collection[str] = ()
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    # The user's files that the stages have read, which an export must not overwrite.
    files_read: set[str] = field(default_factory=set)
    handover: Handover = field(default_factory=Handover)

    def run(self, name: str, listener: Listener, files: Listing | None = None) -> Outcome:
        """Run a stage whose inputs have ended. A resumed run gives the `files` it began with."""
        stage = registry.stages()[name]
        try:
            with listener.running(name):
                outcome = self._run(stage, listener, files)
        except Refusal as refusal:
            raise InputError(f"{name}: {refusal}") from None
        if isinstance(outcome, StageResult):
            stage.check_output(self.plan.settings, outcome.output)
            remember_ranking(self.store, outcome.output, self.plan.graph)
        self.outcomes[name] = outcome
        return outcome

    def adopt_graph(self, key: str, listener: Listener) -> None:
        """Take load's output from the store as it is, without a look at the input files."""
        self.claim("load", key)
        if output := self._reusable("load", key, listener):
            self.outcomes["load"] = self._result(output, cached=True)
            load = self.plan.settings.load
            self.files_read.update(filter(None, (load.graph, load.nodes)))

    def settle(self, targets: Collection[str], listener: Listener) -> None:
        """Plan the stages that the targets need. This depends on the graph, so load goes first."""
        loaded = self.outcomes["load"]
        graph = StoredGraph.of(loaded.output) if isinstance(loaded, StageResult) else None
        start = Plan(self.plan.settings, self.plan.command, graph)
        self.plan = retry_on_change(lambda: planner.settle(start, targets, self.store), listener)

    def _run(self, stage: Stage, listener: Listener, files: Listing | None) -> Outcome:
        if not self.plan.settings.section(stage.name).enabled:
            return Skipped(stage.name, f"{stage.name} is not enabled")
        inputs, skipped = {}, {}
        for name in stage.inputs(self.plan):
            earlier = self.outcomes[name]
            if isinstance(earlier, StageResult):
                inputs[name] = earlier.output
            elif stage.required is None or name in stage.required:
                return Skipped(stage.name, earlier.reason)
            else:
                skipped[name] = earlier.reason
        request = Request(stage.name, self.plan, inputs, skipped, self.store, self.cluster)
        if reason := self.plan.skipped.get(stage.name) or stage.skip(request):
            return Skipped(stage.name, reason)
        listing = stage.listing(self.plan.settings) if files is None else files
        return retry_on_change(
            lambda: self._reuse_or_make(stage, request, listing, listener), listener
        )

    def _reuse_or_make(
        self, stage: Stage, request: Request, listing: Listing, listener: Listener
    ) -> StageResult:
        # A large file that is new will most likely be read, so the body is imported meanwhile.
        warm_up = partial(resolved, stage.body)
        sources = {
            role: [identify(url, self.store, warm_up) for url in urls]
            for role, urls in listing.items()
        }
        if stage.uses_model and self.plan.model_source:
            sources["model"] = [self.plan.model_source]
        self.files_read.update(source.url for source in chain(*sources.values()))
        recipe = _recipe(stage, request, sources)
        key = digest(recipe)[:16]
        self.claim(stage.name, key)
        checkpoints = self.store.checkpoints(stage.name, key)
        if stage.name in self.force:
            checkpoints.folder.remove()
        elif output := self._reusable(stage.name, key, listener):
            for warning in output.manifest["warnings"]:
                listener.warn(warning)
            return self._result(output, cached=True)

        draft = self.store.draft(stage.name, key)
        context = Context(
            **vars(request),
            sources=sources,
            draft=draft,
            checkpoints=checkpoints,
            listener=listener,
            forced=stage.name in self.force,
        )
        try:
            with writing(self.store.root.url):
                return self._result(self._make(stage, context, recipe), cached=False)
        except Exception as error:
            with suppress(OSError):
                draft.folder.remove()
                if isinstance(error, SourceChanged):
                    checkpoints.folder.remove()
            raise

    def _reusable(self, name: str, key: str, listener: Listener) -> Output | None:
        try:
            return self.store.find(name, key)
        except DamagedOutput as damage:
            listener.warn(f"the stored output of {name} is damaged, and will be rebuilt: {damage}")
            return None

    def _make(self, stage: Stage, context: Context, recipe: dict[str, Any]) -> Output:
        start = time.perf_counter()
        is_last = stage.name == self.plan.command
        # A plugin may write to the arrays that it is given.
        self.handover.begin_stage(may_defer=is_last and stage.name in registry.built_in())
        self.cluster.begin_stage()
        # Under a limit, a stage's need is reckoned without what another left.
        limits = self.cluster.settings.memory_bytes or self.cluster.settings.working_bytes
        token = HANDOVER.set(None if limits else self.handover)
        try:
            with checked_afterwards(chain(*context.sources.values()), context.listener):
                result: Result = resolved(stage.body)(context)
        finally:
            HANDOVER.reset(token)
            with suppress(OSError):
                context.scratch.folder.remove()
        shown = to_json([findings.encode(finding) for finding in result.findings])
        (context.draft.folder / FINDINGS_FILE).write_json(shown)
        facts = {
            "recipe": recipe,
            "settings": {
                name: masked(value) if isinstance(value, str) else value
                for name, value in context.options.model_dump(mode="json").items()
            },
            "cluster": self.cluster.settings.model_dump(mode="json"),
            "inputs": {name: output.key for name, output in context.inputs.items()},
            "device": result.device,
            "seconds": {"total": time.perf_counter() - start, **context.seconds},
            "metrics": result.metrics,
            "warnings": context.warnings,
        }
        return self.store.publish(context.draft, to_json(facts))

    def _result(self, output: Output, *, cached: bool) -> StageResult:
        loaded = output if output.stage == "load" else self.plan.graph
        settings = self.plan.settings.load
        origin = Origin(self.store.root.url, loaded.key, settings) if loaded else None
        return StageResult(output, cached, origin)


def run_stage(
    name: str,
    settings: Settings,
    listener: Listener,
    force: bool = False,
    graph_key: str | None = None,
    open_cluster: OpenCluster = Cluster,
) -> StageResult:
    """Run one stage and what it needs, without Prefect. `graph_key` names a graph in the store."""
    store, settings = Store.open(settings.store), settings.at_start()
    if (asked := planner.for_load(settings, name)).load.identity() != settings.load.identity():
        settings, graph_key = asked, None
    with open_cluster(settings.cluster, store.root) as cluster, Lease(store) as lease:
        runner = Runner(Plan(settings, name), store, cluster, lease.claim, [name] if force else [])
        if graph_key and "load" not in runner.force:
            runner.adopt_graph(graph_key, listener)
        if "load" not in runner.outcomes:
            runner.run("load", listener)
        runner.settle([name], listener)
        for each in runner.plan.stages:
            runner.run(each, listener)
        if isinstance(outcome := runner.outcomes[name], Skipped):
            raise InputError(f"{name}: {outcome.reason}")
        if settings.output:
            stage, folder = registry.stages()[name], Location.of(settings.output)
            if files := stage_files(
                outcome, [*stage.exported, *stage.exported_alone], settings.csv
            ):
                export(files, folder, None, runner.files_read, listener)
            else:
                listener.warn(f"{name} has no result tables, so nothing is written to {folder}")
    return outcome


def to_json(value: Any) -> Any:
    """The value in JSON's own types. What is not finite becomes null."""
    if isinstance(value, Mapping):
        return {str(name): to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_json(item) for item in value]
    if hasattr(value, "tolist"):
        return to_json(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _recipe(
    stage: Stage, request: Request, sources: Mapping[str, Sequence[Source]]
) -> dict[str, Any]:
    """Everything that decides the output's content. Its hash is the output's key."""
    reads, inputs = stage.inputs(request.plan), dict[str, Any]()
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
        "settings": request.options.identity(),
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
    return dict(to_json(recipe))
