"""What the report shows of recommendations, and of the embedding model's training."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection, counted, percent
from graphmill.tasks.runtime.results import findings_of, whole_section

_MODELS = {
    "embedding": "an embedding model",
    "filter": "a graph filter",
    "blend": "a blend of a graph filter and an embedding model",
}


def sections(served: Output) -> Iterator[ReportSection]:
    found = served.metrics
    summary = (
        f"Each of {counted(found['users'], 'user')} gets up to {counted(found['top'], 'item')} "
        f"from {_MODELS[found['model']]}. The lists cover {percent(found['coverage'])} of the "
        "items."
    )
    tiles = {}
    prefix, edges = ("", "test") if found["recall"] is not None else ("val_", "validation")
    if (recall := found.get(f"{prefix}recall")) is not None:
        summary += (
            f" They hold {percent(recall)} of a user's {edges} items on average, where the most "
            f"popular items hold {percent(found[f'{prefix}popular_recall'])}."
        )
        tiles = {f"{edges} recall at {found['top']}": percent(recall)}
    shown = [each for each in findings_of(served) if not each.topic]
    yield whole_section(
        served, "Recommendations", shown=shown, summary=summary, tiles=tiles, position=10
    )
    yield from training_sections(served)


def training_sections(trained: Output) -> Iterator[ReportSection]:
    found, findings = trained.metrics, findings_of(trained)
    if found.get("steps"):
        yield ReportSection(
            f"{trained.stage}-training",
            f"Training the embedding table of {trained.stage}",
            [each for each in findings if each.topic == "training"],
            f"Training ran {counted(found['epochs'], 'epoch')} on "
            f"{counted(found['ranks'], 'worker')}. Fast memory held "
            f"{percent(found['embedding_fast_bytes'] / found['embedding_bytes'])} of the table, "
            f"and served {percent(found['embedding_hit_rate'])} of the reads.",
            folded=[each for each in findings if each.topic == "traffic"],
            fold_title="What the workers send",
            position=60,
        )
