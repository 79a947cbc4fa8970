"""Keeping a run's record in the store up to date, so that it can be listed and resumed."""

from contextlib import suppress

from prefect import runtime

from graphmill.storage import faults
from graphmill.storage.leases import Lease
from graphmill.storage.runs import SETTINGS_STAGE, Run, Runs, State
from graphmill.storage.store import Store, now
from graphmill.tasks.runtime import planner, registry
from graphmill.tasks.runtime.results import Outcome, Skipped
from graphmill.tasks.runtime.runner import Listing
from graphmill.tasks.runtime.settings import Settings, read_settings, recorded_values


class Record:
    """One attempt's record. A stage's `title` is its name, with its variant under `compare`."""

    def __init__(self, flow: str, settings: Settings, store: Store, resumed: Run | None) -> None:
        """It goes on with the run that is resumed, or retried from the UI, or begins a new one."""
        self.runs, self.lease, self._current = Runs(store), Lease(store), ""
        flow_run, attempt = runtime.flow_run.id, runtime.flow_run.run_count
        earlier = resumed
        if earlier is None and attempt > 1:
            earlier = next((run for run in self.runs.all() if run.flow_run == flow_run), None)
        before = None
        if earlier and SETTINGS_STAGE not in earlier.stages:
            before = read_settings(None, recorded_values(earlier.settings))
        # Prefect hands a retry the window as it was written, not as it was fixed.
        if before and not resumed and settings.load.window:
            settings = settings.changed("load", **before.load.fixed_window())
        self.settings = planner.for_load(settings).at_start()
        self.run = Run(flow, self.settings.model_dump(mode="json"), lease=self.lease.name)
        self.run.flow_run, self.run.attempt = flow_run, attempt
        if earlier:
            self.run.id, self.run.started = earlier.id, earlier.started
        if earlier and before:
            self.run.files = {
                name: files
                for name, files in earlier.files.items()
                if name in registry.stages()
                and before.section(name).model_dump() == self.settings.section(name).model_dump()
            }

    def save(self) -> None:
        self.runs.save(self.run)

    def begin(self, title: str) -> None:
        self._current, self.run.stages[title] = title, {"state": "running"}

    def files_of(self, name: str, settings: Settings) -> Listing | None:
        """A stage's input files as the run first listed them."""
        if name not in self.run.files and settings.section(name).enabled:
            self.run.files[name] = registry.stages()[name].listing(settings)
        return self.run.files.get(name)

    def claim(self, stage: str, key: str) -> None:
        self.lease.claim(stage, key)
        self.run.stages[self._current]["key"] = key
        self.save()

    def note_outcome(self, title: str, outcome: Outcome) -> None:
        if isinstance(outcome, Skipped):
            self.run.stages[title] = {"state": "skipped", "cause": outcome.reason}
        else:
            self.run.stages[title] |= {
                "state": "completed",
                "attempt": outcome.output.folder.name,
                "cached": outcome.cached,
                "metrics": outcome.output.manifest["metrics"],
            }
        self.save()

    def note_failure(self, title: str, error: Exception) -> None:
        self.run.stages.setdefault(title, {}).update(state="failed", cause=faults.cause(error))

    def end(self, state: State) -> None:
        self.run.state, self.run.ended = state, now()
        # On a full disk the record stays `running`, which reads as crashed, and resumes as well.
        with suppress(OSError):
            self.save()
