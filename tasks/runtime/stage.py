"""What a stage is: a light declaration, and a body that is imported only when it has to run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphmill.configs.settings import Settings
    from graphmill.tasks.runtime.context import Request
    from graphmill.tasks.runtime.findings import Finding

# What `tables.read_graph` and `tables.with_ids` read of load's output.
GRAPH = ("vertices", "edges", "directed")
# Stands for the whole of an input, its timings included.
EVERYTHING = ("*",)


def model_source(settings: Settings) -> dict[str, list[str]]:
    """The `sources` of a stage that follows a saved model, when there is one."""
    return {"model": [str(settings.predict.model_file)]} if settings.predict.is_on else {}


@dataclass(frozen=True)
class Stage:
    name: str
    # One line, for `--help`.
    summary: str
    # Raise it whenever the same settings and inputs would now give another output.
    version: int
    # For each earlier stage, the names of the tables, files and metrics that the body reads. They
    # are hashed into the key, so the body must depend on nothing else. An absent one is allowed.
    reads: Callable[[Settings], Mapping[str, Sequence[str]]] = lambda _: {}
    # Inputs that the stage can do without. Any other that is skipped skips this stage too.
    optional: Sequence[str] = ()
    # What the key holds beside the stage's own section: the seed, another section's setting.
    also_hashed: Callable[[Request], Mapping[str, Any]] = lambda _: {}
    # Files from outside the store, by role. Their names and checksums are hashed.
    sources: Callable[[Settings], Mapping[str, Sequence[str]]] = lambda _: {}
    # Why there is nothing to do, or None. It is a note in a pipeline, and an error on its own.
    skip: Callable[[Request], str | None] = lambda _: None
    # Refuses an output by its metrics, even a reused one: for what depends on the day of the run.
    verify: Callable[[Settings, Mapping[str, Any]], None] = lambda *_: None
    # The settings as this stage needs them, its own or earlier stages', given load's metrics (empty
    # with no graph). Everything else here is then called with the result.
    requires: Callable[[Settings, Mapping[str, Any]], Settings] = lambda settings, _: settings
    # Flags of its command beside its own: whole sections (`partition`) or settings (`train.model`).
    # With `load` among them, the command takes a GRAPH.
    flags: Sequence[str] = ()
    # Tables with a row a vertex in index order, which the report joins: each with the columns to
    # take, or () for all.
    per_vertex: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Tables that `output` copies out of the store.
    exported: Sequence[str] = ()
    # Tables that it copies only when the stage is run by its own command.
    exported_alone: Sequence[str] = ()

    @property
    def body(self) -> str:
        """The module whose `run(context)` does the work."""
        return f"graphmill.tasks.stages.{self.name}.body"


@dataclass(frozen=True)
class Result:
    """What a body gives back, once its tables are in the draft. NumPy scalars are welcome."""

    metrics: Mapping[str, Any]
    findings: Sequence[Finding] = ()
    # Where the work really ran.
    device: str = "cpu"
