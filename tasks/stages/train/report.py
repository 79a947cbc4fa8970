"""What the report shows of train."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import (
    Chart,
    ReportSection,
    counted,
    percent,
    rounded_duration,
)
from graphmill.tasks.runtime.results import findings_of, whole_section


def sections(trained: Output) -> Iterator[ReportSection]:
    found = findings_of(trained)
    traffic = [each for each in found if each.topic == "traffic"]
    curves = [each for each in found if isinstance(each, Chart)]
    yield whole_section(
        trained,
        "The classifier",
        shown=[each for each in found if each not in traffic + curves],
        summary=_quality(trained),
        tiles=_tiles(trained),
        position=40,
    )
    yield ReportSection(
        "training",
        "Training",
        curves,
        _cost(trained),
        folded=traffic,
        fold_title="What the workers send",
        position=60,
    )


def _tiles(trained: Output) -> dict[str, str]:
    for score in ("test_average_precision", "test_accuracy"):
        if (value := trained.metrics.get(score)) is not None:
            return {score.replace("_", " "): percent(value)}
    return {}


def _quality(trained: Output) -> str:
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
        f"The model picks the right one of {counted(found['classes'], 'class', 'classes')} for "
        f"{percent(found['test_accuracy'])} of the test vertices."
    )


def _cost(trained: Output) -> str:
    found = trained.metrics
    return (
        f"Training ran {counted(found['epochs'], 'epoch')} on {counted(found['ranks'], 'worker')}, "
        f"at a measured {rounded_duration(found['epoch_seconds'])} a step, and kept the weights of "
        f"epoch {found['best_epoch']:,}."
    )
