"""Everything that a stage's body is handed."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from graphmill.configs.settings import Settings
from graphmill.storage.outputs import Checkpoints, Draft, Output
from graphmill.storage.sources import Source, copy_into
from graphmill.storage.store import Store
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.runtime.progress import Advance, Listener


@dataclass(frozen=True)
class Request:
    """What is known before a stage runs."""

    settings: Settings
    inputs: Mapping[str, Output]
    # Why each optional input that is missing was left out.
    skipped: Mapping[str, str]
    store: Store
    cluster: Cluster
    # The stage that a single-stage command is for. None in a flow.
    command: str | None


@dataclass(frozen=True)
class Context(Request):
    """It stays in the driver. Send workers its settings, inputs, draft or checkpoints."""

    sources: Mapping[str, Sequence[Source]]
    draft: Draft
    checkpoints: Checkpoints
    listener: Listener
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        """Say what is happening now."""
        self.listener.note(message)

    def warn(self, message: str) -> None:
        """Say something about the result. It is said again whenever the output is reused."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.listener.warn(message)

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
