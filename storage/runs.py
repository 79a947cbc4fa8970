"""Run records: what a run was asked to do, and how far it got."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from graphmill.configs.errors import InputError
from graphmill.storage.leases import live_leases
from graphmill.storage.outputs import Output
from graphmill.storage.store import FORMAT, DamagedOutput, Store, fresh_name, now, require_readable

State = Literal["running", "completed", "failed", "cancelled", "crashed"]
# The only entry among the stages of a run whose settings were refused.
SETTINGS_STAGE = "settings"


@dataclass
class Run:
    # The flow that runs it, and that flow's resolved settings.
    flow: str
    settings: dict[str, Any]
    id: str = field(default_factory=fresh_name)
    state: State = "running"
    started: str = field(default_factory=now)
    ended: str | None = None
    # The lease of the process that runs it, and Prefect's id and count for that attempt.
    lease: str | None = None
    flow_run: str | None = None
    attempt: int = 0
    # Each stage's input files by role, as first listed.
    files: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    # Each stage's `state`, and perhaps its `key`, `attempt`, `cached`, `metrics` or `cause`.
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    format: int = FORMAT

    def output(self, store: Store, stage: str) -> Output | None:
        """What the stage gave, if it finished and the store still has it."""
        key = self.stages.get(stage, {}).get("key")
        with suppress(DamagedOutput):
            return store.find(stage, key) if key else None
        return None

    def stopped_at(self) -> tuple[str | None, str | None]:
        """The first stage that failed or was cut short, and the cause if one is known."""
        for name, stage in self.stages.items():
            if stage["state"] in ("failed", "running"):
                return name, stage.get("cause")
        return None, None


class Runs:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._folder = store.root / "runs"

    def save(self, run: Run) -> None:
        (self._folder / f"{run.id}.json").write_json(asdict(run))

    def remove(self, run: Run) -> None:
        (self._folder / f"{run.id}.json").remove()

    def all(self) -> list[Run]:
        """Oldest first. A record that cannot be read is passed over."""
        runs = []
        for name in self._folder.children():
            with suppress(FileNotFoundError, DamagedOutput):
                runs.append(self._read(name))
        return sorted(runs, key=lambda run: run.started)

    def get(self, name: str) -> Run:
        """A run by its id, by the start or the end of its id, or as `latest`."""
        if name == "latest" and (runs := self.all()):
            return runs[-1]
        ids = [file.removesuffix(".json") for file in self._folder.children()]
        matches = [known for known in ids if known.startswith(name) or known.endswith(name)]
        if len(matches) != 1:
            problem = f"{len(matches)} runs match" if matches else "there is no run"
            raise InputError(f"{self.store.root}: {problem} {name!r}; `graphmill runs` lists them")
        try:
            return self._read(f"{matches[0]}.json")
        except DamagedOutput as damage:
            raise InputError(str(damage)) from None

    def abandoned(self, run: Run) -> bool:
        """Whether the record says `running` although its process is gone."""
        if run.state != "running" or run.lease in live_leases(self.store):
            return False
        # A run records its end before it gives up its lease, so look again.
        latest = self.get(run.id)
        return (latest.state, latest.lease) == ("running", run.lease)

    def state(self, run: Run) -> State:
        return "crashed" if self.abandoned(run) else run.state

    def _read(self, name: str) -> Run:
        file = self._folder / name
        try:
            stored = file.read_json()
            require_readable(file, int(stored["format"]))
            return Run(**stored)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise DamagedOutput(f"{file} cannot be read") from None
