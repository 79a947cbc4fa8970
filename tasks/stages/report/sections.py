"""What goes where: findings first, then what they cost, with the detail folded away."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import Chart, Finding, Table
from graphmill.tasks.runtime.results import findings_of
from graphmill.tasks.stages.report import summaries
from graphmill.tasks.stages.report.degrees import Degrees, degree_findings

_PLAIN = {"predict": "Predictions", "traverse": "Vertices that stand out", "mine": "Patterns"}


@dataclass(frozen=True)
class Section:
    anchor: str
    heading: str
    summary: str
    warnings: Sequence[str]
    shown: Sequence[Finding]
    folded: Sequence[Finding] = ()
    fold_title: str = ""

    @property
    def findings(self) -> list[Finding]:
        return [*self.shown, *self.folded]


def arrange(inputs: Mapping[str, Output], degrees: Sequence[Degrees]) -> Iterator[Section]:
    yield _whole(
        "The graph",
        summaries.graph(inputs["load"], degrees),
        inputs["load"],
        degree_findings(degrees),
    )
    for stage, heading in _PLAIN.items():
        if stage in inputs:
            yield _whole(heading, "", inputs[stage])
    if "train" in inputs:
        yield _classifier(inputs["train"])
    if "partition" in inputs:
        yield _partitioning(inputs["partition"], inputs.get("approximate"))
    for stage, section in (("train", _training), ("allreduce", _network), ("place", _placement)):
        if stage in inputs:
            yield section(inputs[stage])


def _whole(heading: str, summary: str, output: Output, more: Sequence[Finding] = ()) -> Section:
    """All that a stage found, in the open."""
    shown = [*findings_of(output), *more]
    return Section(output.stage, heading, summary, output.manifest["warnings"], shown)


def _classifier(trained: Output) -> Section:
    whole = _whole("The classifier", summaries.classifier(trained), trained)
    return replace(
        whole, shown=[f for f in whole.shown if isinstance(f, Table) and not _is_traffic(f)]
    )


def _partitioning(partition: Output, approximate: Output | None) -> Section:
    summary = summaries.partitioning(partition, approximate)
    whole = _whole("What partitioning cost", summary, partition)
    if approximate is None:
        return whole
    warnings = [*whole.warnings, *approximate.manifest["warnings"]]
    return replace(whole, warnings=warnings, shown=[*whole.shown, *findings_of(approximate)])


def _training(trained: Output) -> Section:
    found = findings_of(trained)
    curves = [each for each in found if not isinstance(each, Table)]
    sent = [each for each in found if _is_traffic(each)]
    summary = summaries.training(trained)
    return Section("training", "Training", summary, (), curves, sent, "What the workers send")


def _is_traffic(finding: Finding) -> bool:
    return isinstance(finding, Table) and "collective" in finding.columns


def _network(planned: Output) -> Section:
    whole = _whole("Network forecast", summaries.network(planned), planned)
    scaling = [each for each in whole.shown if isinstance(each, Chart) and each.x_label == "ranks"]
    detail = [each for each in whole.shown if each not in scaling]
    return replace(whole, shown=scaling, folded=detail, fold_title="Times, plans and wiring")


def _placement(placed: Output) -> Section:
    whole = _whole("Where the embedding tables should live", "", placed)
    comparison, *detail = whole.shown
    return replace(
        whole,
        summary=f"Simulated. {comparison.note}",
        shown=[replace(comparison, note="")],
        folded=detail,
        fold_title="Where the time goes",
    )
