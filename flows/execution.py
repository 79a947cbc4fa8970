"""One attempt at a run, inside a flow: a Prefect task for each planned stage, and the run's end."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger, runtime
from prefect.client.schemas.objects import State
from prefect.exceptions import FailedRun, TerminationSignal
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from graphmill.configs.errors import InputError, RunFailed, SettingsError, StageFailed
from graphmill.flows import artifacts, assets, crashes, form, queueing, reports, stage_task
from graphmill.flows.notify import notify, resume_command
from graphmill.flows.record import Record
from graphmill.flows.refusals import record_refusal
from graphmill.flows.server import Server
from graphmill.flows.wording import for_the_form
from graphmill.storage import faults
from graphmill.storage.files import Location
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import Store
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.runtime import interrupts, registry
from graphmill.tasks.runtime.compare import Comparison
from graphmill.tasks.runtime.export import COMPARISON, Files, export, stage_files, table_files
from graphmill.tasks.runtime.plan import Plan
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import RunResult, Skipped, StageResult
from graphmill.tasks.runtime.runner import Runner
from graphmill.tasks.runtime.settings import Settings, read_settings

_RETRY_OR_COPY = (
    "Retry uses the same settings, and reuses the finished stages. To change a setting, use "
    "Copy to new run."
)


@dataclass
class Caller:
    """Whoever started the flow from this process. A run started by Prefect has none."""

    listener: Listener = field(default_factory=Listener)
    # The run to go on with.
    resumed: Run | None = None
    server: Server = field(default_factory=Server)
    # How the run ended: its result, the error that refused it, or an interrupt.
    ending: RunResult | BaseException | None = None


CALLER: ContextVar[Caller | None] = ContextVar("graphmill_caller", default=None)


@dataclass
class Branch:
    """Stages that run under the same settings. A `label` tells them from another branch's."""

    runner: Runner
    label: str = ""
    states: dict[str, State[Any]] = field(default_factory=dict)


def execute(
    flow: str,
    parameters: Mapping[str, Any],
    changes: Iterable[str],
    force: Collection[str],
    work: Callable[["Execution"], Comparison | None],
) -> State[Any]:
    """A flow's whole body: read its settings, do its `work`, and return its final state."""
    caller, defaults = CALLER.get() or Caller(), {}
    if CALLER.get() is None and (deployment := runtime.deployment.id):
        with get_client(sync_client=True) as client:
            defaults = client.read_deployment(UUID(deployment)).parameters
        logging.getLogger("prefect.flow_runs").addFilter(_is_no_echo_of_failure)
    values = form.from_parameters(Settings, parameters, defaults)
    try:
        settings = read_settings(None, values, form.from_changes(changes))
        settings.require_graph()
        if unknown := set(force) - set(registry.stages()):
            known = ", ".join(registry.stages())
            raise InputError(f"no stage is called {unknown.pop()}; try {known}")
        store = Store.open(settings.store)
    except InputError as error:
        caller.ending, message = error, for_the_form(str(error), values=values)
        given = error.values if isinstance(error, SettingsError) else values
        for problem in record_refusal(flow, given, str(error), runtime.flow_run.id):
            get_run_logger().warning("%s", problem)
        return Failed(message=f"{message}\n{_RETRY_OR_COPY}")
    crashes.sweep(Runs(store))
    queueing.take_turn()
    record = Record(flow, settings, store, caller.resumed)
    return Execution(record, store, force, caller).attempt(work)


def _is_no_echo_of_failure(record: logging.LogRecord) -> bool:
    """Prefect raises a deployed flow's Failed state again, and would log that as a traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun))


class Execution:
    def __init__(
        self, record: Record, store: Store, force: Collection[str], caller: Caller
    ) -> None:
        self.settings = record.settings
        self._record, self._store, self._caller = record, store.root.url, caller
        self._cluster = Cluster(self.settings.cluster, store.root)
        # The error of each stage that failed, by its title.
        self._errors: dict[str, Exception] = {}
        self._interrupt: BaseException | None = None
        # The API's address, if the server will outlive this process.
        embedded, lent = caller.server
        self._lasting_api = None if embedded else lent or get_current_settings().api.url
        self.main = Branch(Runner(Plan(self.settings), store, self._cluster, record.claim, force))

    def attempt(self, work: Callable[["Execution"], Comparison | None]) -> State[Any]:
        """Do a flow's work with the store and the cluster held, and give the flow's final state."""
        run = self._record.run
        with ExitStack() as held:
            held.enter_context(self._record.lease)
            self._record.save()
            held.enter_context(interrupts.on_forced_exit(self._cancel))
            held.enter_context(crashes.watchdog(self._store, run.id, self._lasting_api))
            get_run_logger().info("graphmill run %s, in %s", run.id, self._store)
            try:
                held.enter_context(self._cluster)
                return self._finish(work(self))
            except Exception as error:
                self.fail("run", error)
                if isinstance(error, InputError):
                    return self._finish(None)
                self._end()
                raise
            except BaseException as error:
                self._cancel()
                by_signal = isinstance(error, KeyboardInterrupt | TerminationSignal)
                # When Prefect started the run, it knows best why it is being stopped.
                if CALLER.get() is None or not by_signal:
                    raise
                self._caller.ending = KeyboardInterrupt()
                return Cancelled(message=self._how_to_resume())

    def listener(self, stage: str = "") -> artifacts.PrefectListener:
        """One that speaks to the current task run or flow run."""
        return artifacts.PrefectListener(self._caller.listener, partial(self._worded, stage))

    def branch(self, label: str, settings: Settings) -> Branch:
        """A branch that starts from what the main one has done."""
        main = self.main.runner
        runner = replace(main, plan=Plan(settings), outcomes=dict(main.outcomes))
        return Branch(runner, label, dict(self.main.states))

    def reach(self, branch: Branch, targets: Collection[str]) -> None:
        """Run the targets and what they need. A failed stage holds back only its dependants."""
        if "load" not in branch.states:
            self._submit(branch, "load")
        if "load" in branch.runner.outcomes:
            try:
                branch.runner.settle(targets, self.listener())
            except (InputError, OSError) as error:
                self.fail("planning", error)
                return
            for name in branch.runner.plan.stages:
                if name not in branch.states:
                    self._submit(branch, name)
        # A stage that never ran fails the run, even if it is Prefect that held it back.
        for name, state in branch.states.items():
            if name not in branch.runner.outcomes and not self._errors:
                self.fail(name, StageFailed(f"it did not run: {state.message or state.name}"))

    def fail(self, title: str, error: Exception) -> None:
        """Note a failure, which the run's end will report."""
        self._errors[title] = error
        self._record.note_failure(title, error)

    def _submit(self, branch: Branch, name: str) -> None:
        title, plan = f"{name}: {branch.label}" if branch.label else name, branch.runner.plan
        reads = registry.stages()[name].inputs(plan) if plan.settings.section(name).enabled else ()
        braced = title.replace("{", "{{").replace("}", "}}")
        task = stage_task.stage_task(name).with_options(task_run_name=braced)
        graph = [plan.settings.load.graph] if registry.stages()[name].takes_graph else []
        with stage_task.planned(partial(self._attempt_stage, branch.runner, name, title)):
            earlier = [branch.states[each] for each in reads]
            branch.states[name] = task(*graph, return_state=True, wait_for=earlier)
        if self._interrupt:
            raise self._interrupt

    def _attempt_stage(self, runner: Runner, name: str, title: str) -> State[Any]:
        listener, start, settings = self.listener(name), time.monotonic(), runner.plan.settings
        if earlier := self._errors.pop(title, None):
            listener.warn(f"{title}: trying again after {faults.cause(earlier)}")
            self._cluster.close()
        self._record.begin(title)
        try:
            outcome = runner.run(name, listener, self._record.files_of(name, settings))
            self._record.note_outcome(title, outcome)
        except (Exception, KeyboardInterrupt, TerminationSignal) as error:
            runner.outcomes.pop(name, None)
            return self._stopped(name, title, error)
        if isinstance(outcome, Skipped):
            listener.note(f"{title}: skipped, because {outcome.reason}")
            return Completed(name="Skipped", message=listener.worded(outcome.reason))
        inputs = assets.paths_in(settings.section(name))
        stage_task.announce(title, outcome, time.monotonic() - start, inputs, listener)
        if outcome.cached:
            return Completed(name="Reused", message=f"Reused {outcome.key}.")
        return Completed(message=f"Computed {outcome.key}.")

    def _stopped(self, name: str, title: str, error: BaseException) -> State[Any]:
        """The state of a stage that raised. Only a bug goes on to Prefect, with its traceback."""
        if not isinstance(error, Exception) or interrupts.signalled.is_set():
            # Raised through Prefect, an interrupt would make the task read as crashed.
            self._interrupt = KeyboardInterrupt() if isinstance(error, Exception) else error
            return Cancelled(message="The run was cancelled.")
        self.fail(title, error)
        if isinstance(error, InputError):
            # Fixing the input may mean adding or removing a file, so resume lists them again.
            self._record.run.files.pop(name, None)
        elif not isinstance(error, StageFailed | OSError):
            raise error
        message = self._worded(name, faults.cause(error))
        get_run_logger().error("%s", message)
        return Failed(message=message, data=error)

    def _finish(self, comparison: Comparison | None) -> State[Any]:
        """Export the results, record the end, and give the flow's final state."""
        outcomes, run = self.main.runner.outcomes, self._record.run
        results = {name: each for name, each in outcomes.items() if isinstance(each, StageResult)}
        skipped = {
            name: each.reason for name, each in outcomes.items() if isinstance(each, Skipped)
        }
        if self.settings.output and not self._errors:
            self._export(results, comparison, Location.of(self.settings.output))
        self._end()
        causes = {title: faults.cause(error) for title, error in self._errors.items()}
        result = RunResult(run.id, results, skipped, comparison, self._failure(causes))
        self._caller.ending = result
        if causes:
            lines = [
                f"{t} failed: {self._worded(t.partition(':')[0], c)}" for t, c in causes.items()
            ]
            return Failed(message="\n".join([*lines, _RETRY_OR_COPY, self._how_to_resume()]))
        message = f"The report is {result.report}" if result.report else f"Run {run.id} is done."
        with artifacts.best_effort("report", self.listener()):
            api = self._lasting_api
            if result.report and api and (address := reports.publish_link(result.report, api)):
                message = f"The report is at {address}"
        get_run_logger().info("%s", message)
        return Completed(message=message)

    def _export(
        self, results: Mapping[str, StageResult], comparison: Comparison | None, folder: Location
    ) -> None:
        files: Files = {}
        for name, result in results.items():
            stage = registry.stages()[name]
            is_asked_for = stage.opt_in and self.settings.section(name).is_on
            names = [*stage.exported, *(stage.exported_alone if is_asked_for else ())]
            own = stage_files(result, names, self.settings.csv)
            # The earlier of two stages keeps a name: beside rank's list, train's is train_ranking.
            files |= {f"{name}_{file}" if file in files else file: own[file] for file in own}
        if comparison:
            files |= table_files(COMPARISON, comparison.table(), self.settings.csv)
        try:
            export(files, folder, self._record.run.id, self.main.runner.files_read, self.listener())
        except Exception as error:
            self.fail("output", error)

    def _end(self) -> None:
        self._record.end("failed" if self._errors else "completed")
        for problem in notify(self._record.run, self._store) if self._errors else ():
            self.listener().warn(problem)

    def _cancel(self) -> None:
        if self._record.run.state == "running":
            self._record.end("cancelled")
            self._caller.listener.note(self._how_to_resume())

    def _failure(self, causes: Mapping[str, str]) -> RunFailed | None:
        if not causes:
            return None
        lines = [*(f"{t} failed: {cause}" for t, cause in causes.items()), self._how_to_resume()]
        bad_input = all(isinstance(error, InputError) for error in self._errors.values())
        failure = RunFailed("\n".join(lines), self._record.run.id, bad_input)
        failure.__cause__ = next(iter(self._errors.values()))
        return failure

    def _how_to_resume(self) -> str:
        return f"Resume with: {resume_command(self._record.run, self._store)}"

    def _worded(self, stage: str, message: str) -> str:
        return for_the_form(message, stage, self._record.run.settings)
