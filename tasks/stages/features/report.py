"""What the report shows of features."""

from collections.abc import Iterator

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection, Table
from graphmill.tasks.runtime.results import whole_section


def sections(features: Output) -> Iterator[ReportSection]:
    total, own = features.metrics["columns"], features.metrics["own_columns"]
    columns = features.read("feature_columns").to_pylist()
    rows = [(c["name"], c["description"]) for c in columns if not c["hops"] and not c["own"]]
    source = f"{own:,} from the node table, and {total - own:,}" if own else "all"
    yield whole_section(
        features,
        "The features",
        summary=f"Each vertex has {total:,} features: {source} computed with the graph.",
        folded=[Table("Computed for each vertex", ["column", "meaning"], rows)] if rows else [],
        fold_title="What the columns mean",
        position=48,
    )
