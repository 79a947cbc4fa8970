"""One attempt at a run, inside a flow: a Prefect task a stage, and the record that resume needs."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from prefect import Task, get_client, get_run_logger, runtime
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.exceptions import TerminationSignal
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from graphmill.configs.errors import InputError, RunFailed, StageFailed
from graphmill.configs.parsing import assignments
from graphmill.flows import artifacts, crashes, form
from graphmill.flows.notify import notify, resume_command
from graphmill.storage import faults
from graphmill.storage.files import Location
from graphmill.storage.leases import Lease
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import Store, now
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.runtime import interrupts, registry
from graphmill.tasks.runtime.compare import Comparison
from graphmill.tasks.runtime.export import COMPARISON, Files, export, stage_files, table_files
from graphmill.tasks.runtime.plan import Plan
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import Outcome, RunResult, Skipped, StageResult
from graphmill.tasks.runtime.runner import Runner
from graphmill.tasks.runtime.settings import Settings, read_settings, recorded_values

# The wait before each further try of a stage.
_RETRY_SECONDS = [2.0, 8.0, 30.0]


@dataclass
class Caller:
    """Whoever started the flow from this process. A run started by Prefect has none."""

    listener: Listener = field(default_factory=Listener)
    # The run to go on with, and whether Prefect's server dies with this process.
    resumed: Run | None = None
    embedded: bool = False
    result: RunResult | None = None
    cancelled: bool = False


CALLER: ContextVar[Caller | None] = ContextVar("graphmill_caller", default=None)


def settings_of(parameters: Mapping[str, Any], changes: Iterable[str]) -> Settings:
    """A flow run's settings, from its parameters and its deployment's."""
    defaults: dict[str, Any] = {}
    if CALLER.get() is None and (deployment := runtime.deployment.id):
        with get_client(sync_client=True) as client:
            defaults = client.read_deployment(UUID(deployment)).parameters
    values = form.from_parameters(Settings, parameters, defaults)
    settings = read_settings(None, values, assignments(filter(None, changes)))
    settings.require_graph()
    return settings


def _recorded(run: Run) -> Settings:
    return read_settings(None, recorded_values(run.settings))


@dataclass
class Branch:
    """Stages that run under the same settings. A `label` tells them from another branch's."""

    runner: Runner
    label: str = ""
    states: dict[str, State[Any]] = field(default_factory=dict)


class Execution:
    def __init__(self, flow: str, settings: Settings, force: Collection[str]) -> None:
        if unknown := set(force) - set(registry.stages()):
            raise InputError(
                f"no stage is called {unknown.pop()}; try {', '.join(registry.stages())}"
            )
        self._caller = CALLER.get() or Caller()
        self._store = Store.open(settings.store)
        self._runs = Runs(self._store)
        self._lease = Lease(self._store)
        self._cluster = Cluster(settings.cluster, self._store.root)
        self._errors: dict[str, Exception] = {}
        self._current = ""
        self._interrupt: BaseException | None = None
        crashes.sweep(self._runs)
        self.run, settings = self._record(flow, settings)
        runner = Runner(Plan(settings), self._store, self._cluster, self._claim, force)
        self.main = Branch(runner)

    def attempt(self, work: Callable[["Execution"], Comparison | None]) -> State[Any]:
        """Do a flow's work with the store and the cluster held, and give the flow's final state."""
        outliving = None if self._caller.embedded else get_current_settings().api.url
        with ExitStack() as held:
            held.enter_context(self._lease)
            self._runs.save(self.run)
            held.enter_context(interrupts.on_forced_exit(self._cancel))
            held.enter_context(crashes.watchdog(self._store.root.url, self.run.id, outliving))
            get_run_logger().info("graphmill run %s, in %s", self.run.id, self._store.root)
            try:
                held.enter_context(self._cluster)
                return self._finish(work(self))
            except Exception as error:
                self.fail("run", error)
                self._end("failed")
                raise
            except BaseException as error:
                self._cancel()
                self._cluster.close(error)
                by_signal = isinstance(error, KeyboardInterrupt | TerminationSignal)
                # When Prefect started the run, it knows best why it is being stopped.
                if CALLER.get() is None or not by_signal:
                    raise
                self._caller.cancelled = True
                return Cancelled(message=f"Resume with: {resume_command(self.run, self._store)}")

    def listener(self) -> Listener:
        """One that speaks to the current task run or flow run."""
        return artifacts.PrefectListener(self._caller.listener)

    def branch(self, label: str, settings: Settings) -> Branch:
        """A branch that starts from what the main one has done."""
        runner = replace(
            self.main.runner, plan=Plan(settings), outcomes=dict(self.main.runner.outcomes)
        )
        return Branch(runner, label, dict(self.main.states))

    def reach(self, branch: Branch, targets: Collection[str]) -> None:
        """Run the targets and what they need. A failed stage holds back only its dependants."""
        if "load" not in branch.states:
            self._submit(branch, "load")
        if "load" not in branch.runner.outcomes:
            self._require_outcomes(branch)
            return
        try:
            branch.runner.settle(targets, self.listener())
        except InputError as error:
            self.fail("planning", error)
            return
        for name in branch.runner.plan.stages:
            if name not in branch.states:
                self._submit(branch, name)
        self._require_outcomes(branch)

    def _require_outcomes(self, branch: Branch) -> None:
        """A stage that never ran fails the run, even if it is Prefect that held it back."""
        for name, state in branch.states.items():
            if name not in branch.runner.outcomes and not self._errors:
                self.fail(name, StageFailed(f"it did not run: {state.message or state.name}"))

    def _finish(self, comparison: Comparison | None) -> State[Any]:
        """Export the results, record the end, and give the flow's final state."""
        settings, outcomes = self.main.runner.plan.settings, self.main.runner.outcomes
        results = {name: each for name, each in outcomes.items() if isinstance(each, StageResult)}
        if settings.output and not self._errors:
            files: Files = {}
            for name, each in results.items():
                files |= stage_files(each, registry.stages()[name].exported, settings.csv)
            if comparison:
                files |= table_files(COMPARISON, comparison.table(), settings.csv)
            try:
                folder, inputs = Location.of(settings.output), self.main.runner.files_read
                export(files, folder, self.run.id, inputs, self.listener())
            except Exception as error:
                self.fail("output", error)
        self._end("failed" if self._errors else "completed")
        skipped = {
            name: each.reason for name, each in outcomes.items() if isinstance(each, Skipped)
        }
        result = self._caller.result = RunResult(
            self.run.id, results, skipped, comparison, self._failure()
        )
        if result.failure:
            return Failed(message=str(result.failure))
        where = f"The report is {result.report}" if result.report else f"Run {self.run.id} is done."
        get_run_logger().info("%s", where)
        return Completed(message=where)

    def _record(self, flow: str, settings: Settings) -> tuple[Run, Settings]:
        """The run that is resumed, or retried from the UI, or else a new one; and its settings."""
        flow_run, count = runtime.flow_run.id, runtime.flow_run.run_count
        earlier = self._caller.resumed
        if earlier is None and count > 1:
            earlier = next((run for run in self._runs.all() if run.flow_run == flow_run), None)
            # Prefect hands a retry the window as it was written, not as it was fixed.
            if earlier and settings.load.window:
                settings = settings.changed("load", **_recorded(earlier).load.fixed_window())
        settings = settings.at_start()
        run = Run(flow, settings.model_dump(mode="json"), lease=self._lease.name)
        run.flow_run, run.attempt = flow_run, count
        if earlier is not None:
            run.id, run.started, before = earlier.id, earlier.started, _recorded(earlier)
            run.files = {
                name: files
                for name, files in earlier.files.items()
                if name in registry.stages()
                and before.section(name).model_dump() == settings.section(name).model_dump()
            }
        return run, settings

    def _submit(self, branch: Branch, name: str) -> None:
        title = f"{name}: {branch.label}" if branch.label else name
        reads = registry.stages()[name].inputs(branch.runner.plan)
        enabled = branch.runner.plan.settings.section(name).enabled

        def stage() -> State[Any]:
            return self._attempt_stage(branch.runner, name, title)

        task = Task(
            stage,
            name=name,
            description=registry.stages()[name].summary,
            task_run_name=title.replace("{", "{{").replace("}", "}}"),
            # The store decides what is reused.
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(_RETRY_SECONDS),
            retry_delay_seconds=_RETRY_SECONDS,
            retry_condition_fn=lambda *_: faults.is_transient(self._errors.get(title, Exception())),
        )
        earlier = [branch.states[each] for each in reads if enabled]
        branch.states[name] = task(return_state=True, wait_for=earlier)
        if self._interrupt:
            raise self._interrupt

    def _attempt_stage(self, runner: Runner, name: str, title: str) -> State[Any]:
        listener, start = self.listener(), time.monotonic()
        if error := self._errors.pop(title, None):
            listener.warn(f"{title}: trying again after {faults.cause(error)}")
            self._cluster.close()
        self._current, self.run.stages[title] = title, {"state": "running"}
        try:
            if name not in self.run.files and runner.plan.settings.section(name).enabled:
                listed = registry.stages()[name].sources(runner.plan.settings)
                self.run.files[name] = {role: list(urls) for role, urls in listed.items()}
            outcome = runner.run(name, listener, self.run.files.get(name))
            self._note_outcome(title, outcome)
        except InputError as error:
            # Mending the input may mean adding or removing a file, so resume lists them again.
            self.run.files.pop(name, None)
            self.fail(title, error)
            get_run_logger().error("%s", error)
            return Failed(message=str(error))
        except (Exception, KeyboardInterrupt, TerminationSignal) as error:
            runner.outcomes.pop(name, None)
            if isinstance(error, Exception) and not interrupts.signalled.is_set():
                self.fail(title, error)
                raise
            # Raised through Prefect, it would make the task read as crashed.
            self._interrupt = KeyboardInterrupt() if isinstance(error, Exception) else error
            return Cancelled(message="The run was cancelled.")
        if isinstance(outcome, Skipped):
            listener.note(f"{title}: skipped, because {outcome.reason}")
            return Completed(name="Skipped", message=outcome.reason)
        with artifacts.best_effort(title, listener):
            artifacts.publish(title, outcome)
        if outcome.cached:
            listener.note(f"{title}: reused")
            return Completed(name="Reused", message=f"Reused {outcome.key}.")
        listener.note(f"{title}: done in {time.monotonic() - start:.1f} s")
        return Completed(message=f"Computed {outcome.key}.")

    def _claim(self, stage: str, key: str) -> None:
        self._lease.claim(stage, key)
        self.run.stages[self._current]["key"] = key
        self._runs.save(self.run)

    def _note_outcome(self, title: str, outcome: Outcome) -> None:
        if isinstance(outcome, Skipped):
            self.run.stages[title] = {"state": "skipped", "cause": outcome.reason}
        else:
            self.run.stages[title] |= {
                "state": "completed",
                "attempt": outcome.output.folder.name,
                "cached": outcome.cached,
                "metrics": outcome.output.manifest["metrics"],
            }
        self._runs.save(self.run)

    def fail(self, title: str, error: Exception) -> None:
        """Note a failure, which the run's end will report."""
        self._errors[title] = error
        self.run.stages.setdefault(title, {}).update(state="failed", cause=faults.cause(error))

    def _cancel(self) -> None:
        if self.run.state == "running":
            self._end("cancelled")
            self._caller.listener.note(f"Resume with: {resume_command(self.run, self._store)}")

    def _end(self, state: Any) -> None:
        self.run.state, self.run.ended = state, now()
        # On a full disk the record stays `running`, which reads as crashed, and resumes as well.
        with suppress(OSError):
            self._runs.save(self.run)
        if state == "failed" and (problem := notify(self.run, self._store)):
            self.listener().warn(problem)

    def _failure(self) -> RunFailed | None:
        if not self._errors:
            return None
        lines = [f"{title} failed: {faults.cause(error)}" for title, error in self._errors.items()]
        lines.append(f"Resume with: {resume_command(self.run, self._store)}")
        bad_input = all(isinstance(error, InputError) for error in self._errors.values())
        failure = RunFailed("\n".join(lines), self.run.id, bad_input)
        failure.__cause__ = next(iter(self._errors.values()))
        return failure
