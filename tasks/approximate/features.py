"""The features that the model sees: the given ones and the structural ones, scaled."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.features import NotFinite, Scaling, compressed, fit_scaling
from graphmill.engines.gnn.parts import Floats, RowSource
from graphmill.storage.files import Location
from graphmill.storage.outputs import Output, read_parquet
from graphmill.tasks.approximate.part_files import block_rows, row_blocks
from graphmill.tasks.context import Context
from graphmill.tasks.partition.edges import edge_batches
from graphmill.tasks.tables import vertex_name


@dataclass(frozen=True)
class Features:
    """How any worker streams the scaled feature matrix."""

    loaded: Output
    structural: Location | None
    scaling: Scaling

    def source(self) -> RowSource:
        return RowSource(len(self.scaling.shift), self._blocks)

    def _blocks(self) -> Iterator[tuple[NDArray[np.int64], Floats]]:
        extra = None
        if self.structural:
            extra = compressed([each.to_numpy() for each in read_parquet(self.structural).columns])
        start = 0
        for block in _given_blocks(self.loaded):
            end = start + len(block)
            if extra is not None:
                block = np.hstack([block, extra[start:end]])
            yield np.arange(start, end), self.scaling.apply(block)
            start = end


def prepare_features(context: Context) -> Features:
    """Fit the scaling, and write the tables `scaling` and, if asked for, `structural`."""
    loaded, settings = context.inputs["load"], context.settings.train
    names = _given_names(loaded)
    try:
        scalings = [fit_scaling(_given_blocks(loaded), len(names), settings.scaling)]
    except NotFinite as bad:
        raise InputError(
            f"vertex {vertex_name(loaded, bad.vertex)}: feature {names[bad.column]} is NaN or "
            "infinite; fill it in, or leave the column out"
        ) from None
    kinds, file = ["given"] * len(names), None
    if settings.structural:
        columns = _structural(context)
        context.draft.write("structural", pa.table(columns))
        file = context.draft.file("structural")
        scalings.append(fit_scaling([compressed([*columns.values()])], len(columns), "standard"))
        names, kinds = [*names, *columns], kinds + ["structural"] * len(columns)
    scaling = Scaling(
        np.hstack([s.shift for s in scalings]), np.hstack([s.scale for s in scalings])
    )
    described = {"feature": pa.array(names, pa.string()), "kind": pa.array(kinds, pa.string())}
    context.draft.write("scaling", pa.table(described | vars(scaling)))
    return Features(loaded, file, scaling)


def _given_names(loaded: Output) -> list[str]:
    width, columns = loaded.metrics.get("features") or 0, loaded.metrics.get("feature_columns")
    if columns and len(columns) == width:
        return list(columns)
    stem = columns[0] if columns and len(columns) == 1 else "features"
    return [f"{stem}[{i}]" for i in range(width)]


def _given_blocks(loaded: Output) -> Iterator[Floats]:
    if "features" in loaded.tables:
        for file in loaded.parts("features"):
            yield from (block for _, block in row_blocks(file, "features", None))
    else:
        count, size = loaded.metrics["vertices"], block_rows(16)
        yield from (np.empty((min(size, count - i), 0), np.float32) for i in range(0, count, size))


def _structural(context: Context) -> dict[str, NDArray[Any]]:
    loaded = context.inputs["load"]
    count = loaded.metrics["vertices"]
    leaving, entering = np.zeros((2, count), np.int64)
    for src, dst in edge_batches(loaded):
        np.add.at(leaving, src, 1)
        np.add.at(entering, dst, 1)
    columns = {"degree": leaving + entering}
    if loaded.metrics["directed"]:
        columns = {"out_degree": leaving, "in_degree": entering}
    for stage, reason in context.skipped.items():
        context.warn(f"the structural features lack those from {stage}: {reason}")
    if "traverse" in context.inputs:
        columns |= _centralities(context.inputs["traverse"].read("values"))
    if "mine" in context.inputs:
        counts = context.inputs["mine"].read("per_vertex")
        for name in (name for name in counts.column_names if name not in ("id", "side")):
            if ":" in name:
                context.warn(f"{name} is no feature: its counts would give away test labels")
            else:
                columns[name] = counts[name].cast(pa.float64(), safe=False).to_numpy()
    return columns


def _centralities(values: pa.Table) -> dict[str, NDArray[Any]]:
    """Distances are left out: they say more of their source than of a vertex."""
    wanted = ("pagerank", "betweenness", "cores", "components")
    columns = {name: values[name].to_numpy() for name in wanted if name in values.column_names}
    if "pagerank" in columns:
        # Relative to the mean, so that the feature keeps its meaning on a graph of another size.
        columns["pagerank"] = columns["pagerank"] * len(values)
    if "components" in columns:
        _, which, sizes = np.unique(columns.pop("components"), False, True, True)
        columns["component_size"] = sizes[which]
    return columns
