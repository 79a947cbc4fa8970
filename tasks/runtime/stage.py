"""What a stage declares. Its command, settings, function, form and report section follow from it.

Every command reads every declaration, so a declaration imports nothing heavy. A class or function
may be given by name, as "package.module:attribute", and is then imported only when it is needed.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from graphmill.configs.base import StageSection
    from graphmill.storage.outputs import Output
    from graphmill.tasks.runtime.context import Context, Request
    from graphmill.tasks.runtime.findings import Finding, ReportSection
    from graphmill.tasks.runtime.offer import FeatureOffer
    from graphmill.tasks.runtime.plan import Plan
    from graphmill.tasks.runtime.settings import Settings

T = TypeVar("T")
# For each earlier stage, the names of some of its tables, files and metrics.
Reads = Mapping[str, Sequence[str]]

# What `StoredGraph` reads of load's output for the ids and the edges.
GRAPH = ("vertices", "edges", "directed")
# Stands for the whole of an input, its timings included.
EVERYTHING = ("*",)


def resolved(given: T | str) -> T:
    """The thing itself, imported if it was given by name."""
    return pkgutil.resolve_name(given) if isinstance(given, str) else given


@dataclass(frozen=True)
class GpuWork:
    """A piece of a stage's work that `cluster.on_gpu` may send to a GPU."""

    library: Literal["cudf", "cugraph", "cupy", "torch"]
    # Runs the work on a small input, and raises if the result is not the CPU's.
    check: Callable[[], None] | str


@dataclass(frozen=True)
class Stage:
    """One step of the pipeline. docs/writing-a-stage.md has an example."""

    name: str
    # One line, for `--help`, the form and the reference.
    summary: str
    settings: type[StageSection] | str
    # Does the work: it writes tables to `context.draft`, and returns metrics and findings.
    body: Callable[[Context], Result] | str
    # Raise it whenever the same settings and inputs would now give another output.
    version: int = 1

    # What the body reads of earlier stages. Their checksums are hashed into the output's key, so
    # the body must depend on nothing else. A name that the input lacks is allowed.
    reads: Reads | Callable[[Plan], Reads] = field(
        default_factory=lambda: {"load": (*GRAPH, "weighted", "labels", "features")}
    )
    # The inputs that it cannot do without: if one is skipped, so is this stage. None means all.
    required: Sequence[str] | None = None
    # It runs directly after the last of these and, unless `reads` is a function, of its inputs.
    after: Sequence[str] = ()
    # Whether a pipeline leaves it out unless the config has its section or a later stage reads it.
    opt_in: bool = True

    # Files from outside the store, by role: a name of the stage's choosing for a list of paths.
    # Their names and checksums are hashed.
    sources: Callable[[Settings], Mapping[str, Sequence[str]]] = lambda _: {}
    # Whether the body uses `plan.model`, the saved model that a run may follow. It is then hashed.
    uses_model: bool = False
    # What the key holds beside the stage's own settings and its inputs, such as the seed.
    also_hashed: Callable[[Request], Mapping[str, Any]] = lambda _: {}

    # Load's settings that it needs, whatever the user gave, such as {"bipartite": True}.
    asks_of_load: Callable[[Settings], Mapping[str, Any]] = lambda _: {}
    # Whether its metrics and `traffic` table describe a training step, for allreduce and place.
    trains: bool = False

    # Raises InputError for settings that cannot work on this graph, before any long stage runs.
    check_plan: Callable[[Plan], None] = lambda _: None
    # Why there is nothing to do, or None. A pipeline notes it; the stage's own command fails.
    skip: Callable[[Request], str | None] = lambda _: None
    # Raises InputError for an output, even a reused one: for rules that depend on today's date.
    check_output: Callable[[Settings, Output], None] = lambda *_: None

    # Other settings that its command and function take: sections (`partition`) or single ones
    # (`train.model`). With `load` among them, they take a graph.
    also_takes: Sequence[str] = ("load",)
    # The settings that Prefect's form shows. None means all.
    form: Sequence[str] | None = None
    # Makes its sections of the report from its output. By default one shows all its findings.
    report: Callable[[Output], Iterable[ReportSection]] | str | None = None
    features: FeatureOffer | None = None
    # By the name that `doctor` lists. `--device auto` takes each only once its check has passed.
    gpu_paths: Mapping[str, GpuWork] = field(default_factory=dict)
    # Tables with a row for each vertex, in index order, which the report joins into `vertices`.
    per_vertex: Sequence[str] = ()
    # Tables and files that `output` copies out of the store.
    exported: Sequence[str] = ()
    # Tables that it copies only for its own command or, if it is opt-in, its own config section.
    exported_alone: Sequence[str] = ()

    def __post_init__(self) -> None:
        # A string would be taken letter by letter, and the key would then miss the real input.
        lists = [self.required, self.after, self.also_takes, self.form]
        lists += [self.per_vertex, self.exported, self.exported_alone]
        for names in (*lists, *(() if callable(self.reads) else self.reads.values())):
            if isinstance(names, str):
                raise TypeError(f"{self.name} gives {names!r} for a list; write [{names!r}]")

    @property
    def settings_class(self) -> type[StageSection]:
        return resolved(self.settings)

    @property
    def takes_graph(self) -> bool:
        return "load" in (self.name, *self.also_takes)

    def listing(self, settings: Settings) -> dict[str, list[str]]:
        """Its `sources`, where a single path stands for a list of one."""
        given = self.sources(settings).items()
        return {role: [urls] if isinstance(urls, str) else list(urls) for role, urls in given}

    def inputs(self, plan: Plan) -> Reads:
        return self.reads(plan) if callable(self.reads) else self.reads


@dataclass(frozen=True)
class Result:
    """What a body returns, once its tables are in the draft. Metrics may hold NumPy scalars."""

    metrics: Mapping[str, Any]
    findings: Sequence[Finding] = ()
    # Where the work really ran: "cpu" or "gpu".
    device: str = "cpu"
