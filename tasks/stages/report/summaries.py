"""The findings in a few words: the tiles at the top, and the sentence that opens a section."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from graphmill.configs.times import show_moment
from graphmill.configs.units import show_duration, show_size
from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import cell_text, percent
from graphmill.tasks.stages.report.degrees import Degrees

_PATTERN_TILES = 2
_LIMITS = {"since": "since", "until": "before"}
_NETWORKS = {"ring": "joined in rings", "aggregation-tree": "with aggregation in the network"}


def tiles(inputs: Mapping[str, Output]) -> dict[str, str]:
    """Each tile's label and figure."""
    metrics = {stage: output.metrics for stage, output in inputs.items()}
    shown = {name: cell_text(metrics["load"][name]) for name in ("vertices", "edges")}
    for pattern, count in list(metrics.get("mine", {}).get("counts", {}).items())[:_PATTERN_TILES]:
        shown[f"{pattern} matches"] = cell_text(count)
    trained = metrics.get("train", {})
    for score in ("test_average_precision", "test_accuracy"):
        if trained.get(score) is not None:
            shown[score.replace("_", " ")] = percent(trained[score])
            break
    if "partition" in metrics:
        shown["of edges cut"] = percent(metrics["partition"]["edge_cut"])
    return shown


def graph(loaded: Output, degrees: Sequence[Degrees]) -> str:
    found = loaded.metrics
    kind = "A directed" if found["directed"] else "An undirected"
    text = (
        f"{'A bipartite' if found['bipartite'] else kind} graph of "
        f"{_count(found['vertices'], 'vertex', 'vertices')} and {_count(found['edges'], 'edge')}."
    )
    for each in degrees:
        text += f" The mean {each.kind} is {each.mean:,.1f}, and the largest {each.largest:,}."
    window = {
        end: show_moment(datetime.fromisoformat(moment))
        for end, moment in found.get("window", {}).items()
        if moment
    }
    if "oldest" in window:
        text += f" The edges date from {window['oldest']} to {window['newest']}."
    if limits := [f"{word} {window[end]}" for end, word in _LIMITS.items() if end in window]:
        text += f" Only edges {' and '.join(limits)} were read."
    return text


def classifier(trained: Output) -> str:
    found = trained.metrics
    if found.get("test_average_precision") is not None:
        text = (
            f"Ranking the test vertices for “{found['positive']}” has an average precision of "
            f"{percent(found['test_average_precision'])}, where chance gives about "
            f"{percent(found['test_positive_share'])}."
        )
        area = found.get("test_roc_auc")
        return text if area is None else f"{text} The area under the ROC curve is {area:.3f}."
    if found["test_accuracy"] is None:
        return "No labelled vertex was held out for testing, so these scores may flatter the model."
    return (
        f"The model picks the right one of {_count(found['classes'], 'class', 'classes')} for "
        f"{percent(found['test_accuracy'])} of the test vertices."
    )


def partitioning(partition: Output, approximate: Output | None) -> str:
    found = partition.metrics
    if found["parts"] == 1:
        return "The graph is kept in one part, so no edge is cut."
    cut = percent(found["edge_cut"])
    text = f"Splitting the graph into {found['parts']:,} parts cuts {cut} of the edges."
    if approximate is None:
        return text
    name, rows = approximate.metrics["approximation"], approximate.metrics["rows_ratio"]
    if name == "none":
        return f"{text} The model does not see those edges."
    return f"{text} The {name} approximation stands in for them with {percent(rows - 1)} more rows."


def training(trained: Output) -> str:
    found = trained.metrics
    return (
        f"Training ran {_count(found['epochs'], 'epoch')} on {_count(found['ranks'], 'worker')}, "
        f"at a measured {duration(found['epoch_seconds'])} a step, and kept the weights of "
        f"epoch {found['best_epoch']:,}."
    )


def network(planned: Output) -> str:
    if forecast := planned.metrics.get("forecast"):
        clauses = []
        for algorithm, how in _NETWORKS.items():
            # Rings cannot be wired with one port a worker, except between two.
            if steps := forecast.get(algorithm):
                seconds, ranks = min((seconds, int(ranks)) for ranks, seconds in steps.items())
                clauses.append(f"{duration(seconds)} on {ranks:,} workers {how}")
        most = max(int(ranks) for steps in forecast.values() for ranks in steps)
        return (
            f"Simulated on up to {most:,} workers, a training step takes at best "
            f"{', or '.join(clauses)}."
        )
    times = [row for row in planned.read("times").to_pylist() if row["basis"] != "bound"]
    best = min(times, key=lambda row: (-row["bytes"], row["seconds"]))
    how = f"{best['algorithm']} on {best['network']}; {best['basis']}"
    return (
        f"The fastest {best['collective']} of {show_size(best['bytes'])} takes "
        f"{duration(best['seconds'])} ({how})."
    )


def duration(seconds: float) -> str:
    """A time from one run is good for three digits at most."""
    return show_duration(float(f"{seconds:.3g}"))


def _count(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
