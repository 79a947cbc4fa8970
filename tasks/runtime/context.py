"""What a stage is handed: a `Request` before it runs, and a `Context` while it does."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from graphmill.configs.units import show_size
from graphmill.storage.outputs import Checkpoints, Draft, Output
from graphmill.storage.scratch import Scratch
from graphmill.storage.sources import Source, copy_into
from graphmill.storage.store import Store
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.cluster.memory import Libraries
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.progress import Advance, Listener

if TYPE_CHECKING:
    from graphmill.tasks.runtime.plan import Plan
    from graphmill.tasks.runtime.settings import Settings


@dataclass(frozen=True)
class Request:
    """What `skip` and `also_hashed` are given. It exists before the stage's key does."""

    stage: str
    plan: Plan
    # The outputs of the stages that it reads, and why any of those was skipped.
    inputs: Mapping[str, Output]
    skipped: Mapping[str, str]
    store: Store
    cluster: Cluster

    @property
    def settings(self) -> Settings:
        """The whole run's."""
        return self.plan.settings

    @property
    def options(self) -> Any:
        """The stage's own section of the settings."""
        return self.settings.section(self.stage)

    @property
    def graph(self) -> StoredGraph:
        """For a stage that reads load."""
        return StoredGraph.of(self.inputs["load"])


@dataclass(frozen=True)
class Context(Request):
    """A body's argument. It cannot go to a worker, but its graph, inputs, options and draft can."""

    # The files that `Stage.sources` named, by role. Read one with `source.file.open()`.
    sources: Mapping[str, Sequence[Source]]
    # Where to write tables, and where to keep finished pieces for the attempt after a kill.
    draft: Draft
    checkpoints: Checkpoints
    listener: Listener
    # Whether --force asks it to reuse nothing.
    forced: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def scratch(self) -> Scratch:
        """Files that the steps exchange. It can go to a worker, and ends with the body."""
        return Scratch.of(self.draft)

    def note(self, message: str) -> None:
        """Say what is happening now."""
        self.listener.note(message)

    def warn(self, message: str) -> None:
        """Say something about the result. It is said again whenever the output is reused."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.listener.warn(message)

    def must_divide(
        self,
        what: str,
        need: int,
        libraries: Libraries = "numba",
        *,
        driver: bool = False,
        most: int | None = None,
    ) -> bool:
        """Whether `what`, whose arrays peak at `need` bytes, passes `cluster.room`, or `most` if
        that is less. It says so."""
        room = self.cluster.room(libraries, driver=driver)
        room = room if most is None else min(room, most)
        if need > room:
            self.note(
                f"{what} needs about {show_size(need)} and a process has room for "
                f"{show_size(room)}, so the work is divided"
            )
        return need > room

    def progress(
        self, label: str, total: float, done: float = 0, *, may_end_early: bool = False
    ) -> AbstractContextManager[Advance]:
        """Long work, in any unit. Work that may end before its total gets no estimate."""
        return self.listener.progress(label, total, done, may_end_early=may_end_early)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Add the block's time to the summary's `prepare`, `compile` or `kernel` seconds."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

    def for_workers(self, source: Source) -> Source:
        """The source where every worker can read it: copied into the store, if need be."""
        return source if self.cluster.reaches(source.file) else copy_into(self.store, source)
