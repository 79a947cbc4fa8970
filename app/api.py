"""The Python API.

A graph is a path, a glob, a URL, or an object in memory: a pandas, Arrow or cuDF table of edges, a
SciPy matrix or a NetworkX graph. Options have the settings' names. Every function also takes
`store`, `output`, `csv`, `seed`, `device`, `workers`, `threads`, `scheduler` and `quiet=True`.
"""

from collections.abc import Collection
from typing import Any

from graphmill.configs.parsing import Values
from graphmill.requests import (
    GRAPH_STAGES,
    demo_settings,
    flow_settings,
    keyword_values,
    stage_settings,
)
from graphmill.storage.store import Store
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import RunResult, StageResult
from graphmill.tasks.runtime.runner import run_stage
from graphmill.terminal import Terminal


def load(graph: object, *, force: bool = False, **options: Any) -> StageResult:
    """Read a graph into the store: `load("edges.csv", nodes="nodes.csv", directed=True)`."""
    return _stage("load", graph, force, options)


def mine(graph: object, *, force: bool = False, **options: Any) -> StageResult:
    """Count or list patterns: `mine(graph, patterns=["triangle"]).metrics["counts"]`."""
    return _stage("mine", graph, force, options)


def traverse(graph: object, *, force: bool = False, **options: Any) -> StageResult:
    """Centralities and distances: `traverse(graph, algorithms=["pagerank"]).table("values")`."""
    return _stage("traverse", graph, force, options)


def partition(graph: object, *, force: bool = False, **options: Any) -> StageResult:
    """Cut a graph into parts: `partition(graph, parts=8).metrics["edge_cut"]`."""
    return _stage("partition", graph, force, options)


def approximate(graph: object, *, force: bool = False, **options: Any) -> StageResult:
    """Build the parts that training reads: `approximate(graph, approximation="summary")`."""
    return _stage("approximate", graph, force, options)


def train(graph: object, *, force: bool = False, **options: Any) -> StageResult:
    """Train a node classifier: `train(edges, nodes=nodes, epochs=50).table("predictions")`."""
    return _stage("train", graph, force, options)


def predict(graph: object, *, force: bool = False, **options: Any) -> StageResult:
    """Apply a saved model: `predict(edges, model_file=trained.metrics["model_file"])`."""
    return _stage("predict", graph, force, options)


def allreduce(*, force: bool = False, **options: Any) -> StageResult:
    """Plan and time a network: `allreduce(ranks=64, aggregators="0..20").table("times")`."""
    return _stage("allreduce", None, force, options)


def place(*, force: bool = False, **options: Any) -> StageResult:
    """Place embedding tables: `place(embedding_bytes="500GB", dense_bytes="1GB").metrics`."""
    return _stage("place", None, force, options)


def run(source: object, *, force: Collection[str] = (), **options: Any) -> RunResult:
    """Run the pipeline on a config file or a graph: `run("edges.csv", train={"epochs": 50})`.

    `force` names stages to recompute. A failed stage raises `RunFailed`.
    """
    return _flow("pipeline", source, force, options)


def compare(source: object, *, force: Collection[str] = (), **options: Any) -> RunResult:
    """Train under each approximation, beside one part: `compare(graph, parts=8).comparison`."""
    return _flow("compare", source, force, options)


def demo(*, quiet: bool = False, **options: Any) -> RunResult:
    """Run the pipeline on a generated labelled graph."""
    from graphmill.flows.launch import launch

    settings = demo_settings(_run_values(options))
    return _completed(launch("pipeline", settings, _listener(quiet)))


def resume(run: str | None = None, *, quiet: bool = False, **options: Any) -> RunResult:
    """Finish a failed or killed run; by default the store's latest unfinished one."""
    from graphmill.flows import launch

    store = Store.open(options.pop("store", ".graphmill"), create=False)
    return _completed(launch.resume(store, run, _run_values(options), _listener(quiet)))


def _stage(name: str, graph: object, force: bool, options: Values) -> StageResult:
    listener = _listener(options.pop("quiet", False))
    return run_stage(name, stage_settings(name, graph, options), listener, force)


def _flow(flow: str, source: object, force: Collection[str], options: Values) -> RunResult:
    from graphmill.flows.launch import launch

    listener = _listener(options.pop("quiet", False))
    settings = flow_settings(source, _run_values(options, flow))
    return _completed(
        launch(flow, settings, listener, [force] if isinstance(force, str) else force)
    )


def _run_values(options: Values, flow: str = "pipeline") -> Values:
    return keyword_values(options, [*(["compare"] if flow == "compare" else []), *GRAPH_STAGES])


def _listener(quiet: bool) -> Listener:
    return Listener() if quiet else Terminal()


def _completed(result: RunResult) -> RunResult:
    if result.failure:
        raise result.failure
    return result
