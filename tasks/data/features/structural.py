"""Features that come from the graph alone. None may depend on a label."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.outputs import Output, open_parquet
from graphmill.tasks.data.graph import on_sides, read_degrees
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.approximate import CENTRALITIES

Columns = dict[str, NDArray[Any]]
_LARGE_COMPONENT = 100


def structural_features(context: Context, format: int) -> Columns:
    """`format` is that of the model file, whose features must keep their meaning."""
    loaded = context.inputs["load"]
    # A total that overflows is refused later, and only if the model takes it.
    with np.errstate(over="ignore", invalid="ignore"):
        columns = _from_edges(loaded)
    if loaded.metrics.get("bipartite"):
        columns["is_dst"] = on_sides(loaded, ["dst"]).astype(np.int64)
    # A saved model takes only the features that it knows, so nothing is amiss then.
    warn = (lambda _: None) if context.settings.predict.is_on else context.warn
    for stage, reason in context.skipped.items():
        warn(f"the structural features lack those from {stage}: {reason}")
    if "traverse" in context.inputs:
        columns |= _centralities(context.inputs["traverse"].read("values"), loaded, format)
        if context.settings.traverse.personalise and columns.pop("pagerank", None) is not None:
            warn("personalised PageRank is no feature: its seeds could give away test labels")
    if "mine" in context.inputs:
        counts = context.inputs["mine"].read("per_vertex")
        for name in (name for name in counts.column_names if name not in ("id", "side")):
            if ":" in name:
                warn(f"{name} is no feature: its counts would give away test labels")
            else:
                columns[name] = counts[name].cast(pa.float64(), safe=False).to_numpy()
    return columns


def _from_edges(loaded: Output) -> Columns:
    """Distinct neighbours, edges with their repeats, and the sum of the stored weights."""
    degrees = np.zeros((2, loaded.metrics["vertices"]), np.int64)
    totals = np.zeros(degrees.shape)
    for file in loaded.parts("edges"):
        with open_parquet(file) as parquet:
            for batch in parquet.iter_batches(1 << 20):
                for row, end in enumerate(("src", "dst")):
                    np.add.at(degrees[row], batch[end].to_numpy(), 1)
                    if "weight" in batch.column_names:
                        np.add.at(totals[row], batch[end].to_numpy(), batch["weight"].to_numpy())

    def named(name: str, by_end: NDArray[Any]) -> Columns:
        if loaded.metrics["directed"]:
            return {f"out_{name}": by_end[0], f"in_{name}": by_end[1]}
        return {name: by_end.sum(axis=0)}

    columns = named("degree", degrees) | named("edge_count", degrees)
    if "edge_counts" in loaded.tables:
        counted = loaded.read("edge_counts")
        columns |= {name: counted[name].to_numpy() for name in counted.column_names}
    return columns | (named("weight_total", totals) if loaded.metrics["weighted"] else {})


def _centralities(values: pa.Table, loaded: Output, format: int) -> Columns:
    """None may depend on the graph's size, or on vertices that only the node table brought in."""
    present = (name for name in CENTRALITIES if name in values.column_names)
    columns = {name: values[name].to_numpy() for name in present}
    if "pagerank" in columns:
        counted = (read_degrees(loaded) > 0) | (format == 1 or not loaded.metrics["edges"])
        columns["pagerank"] = columns["pagerank"] / columns["pagerank"][counted].mean()
    if "components" in columns:
        _, which, sizes = np.unique(columns.pop("components"), False, True, True)
        columns["component_size"] = (sizes if format == 1 else sizes.clip(max=_LARGE_COMPONENT))[
            which
        ]
    return columns
