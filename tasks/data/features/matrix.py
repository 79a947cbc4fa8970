"""The features that the model sees: the given ones and the structural ones, scaled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.features import (
    MAX_FEATURE,
    NotFinite,
    Reals,
    Scaling,
    TooLarge,
    fit_scaling,
    signed_log1p,
)
from graphmill.engines.gnn.parts import Floats, RowSource
from graphmill.storage.files import Location
from graphmill.storage.outputs import open_parquet, read_parquet
from graphmill.tasks.data.features.categories import category_features
from graphmill.tasks.data.features.structural import Columns, structural_features
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.part_files import block_rows, list_rows
from graphmill.tasks.runtime.context import Context

# Of a logarithm. Scaled up, a feature that hardly varies here would swamp the others elsewhere.
_LEAST_SPREAD = 0.25


@dataclass(frozen=True)
class Features:
    """How any worker streams the scaled feature matrix."""

    loaded: StoredGraph
    structural: Location | None
    scaling: Scaling
    order: tuple[int, ...] | None
    """The given columns as a saved model takes them, if the node table has them otherwise.
    -1 stands for a category that no vertex has."""

    def source(self) -> RowSource:
        return RowSource(len(self.scaling.shift), self._blocks)

    def _blocks(self) -> Iterator[tuple[NDArray[np.int64], Floats]]:
        extra = None
        if self.structural:
            extra = signed_log1p(
                [each.to_numpy() for each in read_parquet(self.structural).columns]
            )
        start = 0
        # A model file with a float32 shift was trained on rounded features, and still gets them.
        for block in given_blocks(self.loaded, exact=self.scaling.shift.dtype == np.float64):
            end = start + len(block)
            if self.order is not None:
                block = np.pad(block, [(0, 0), (0, 1)])[:, self.order]
            if extra is not None:
                block = np.hstack([block, extra[start:end]])
            yield np.arange(start, end), self._scaled(block, start)
            start = end

    def _scaled(self, block: Reals, start: int) -> Floats:
        try:
            return self.scaling.apply(block)
        except TooLarge as bad:
            at = bad.column if self.order is None else self.order[bad.column]
            raise InputError(
                f"vertex {self.loaded.vertex_name(start + bad.row)}: feature "
                f"{self.loaded.features[at]} is {block[bad.row, bad.column]:g}, and "
                f"what is above {MAX_FEATURE:g} after scaling would overflow the network; "
                "correct it, or train with --scaling standard"
            ) from None


def prepare_features(context: Context) -> Features:
    """Fit the scaling or take a saved model's, and write the tables `scaling` and `structural`."""
    loaded, settings = context.graph, context.plan.features
    given = loaded.features
    try:
        scaling = fit_scaling(given_blocks(loaded, exact=True), len(given), settings.scaling)
    except NotFinite as bad:
        raise InputError(
            f"vertex {loaded.vertex_name(bad.vertex)}: feature {given[bad.column]} is NaN or "
            "infinite; fill it in, or leave the column out"
        ) from None
    model, order = context.plan.model, None
    columns = structural_features(context) if settings.structural else {}
    if model:
        known = model.description.features
        lacking = {*known["given"]} - {*given} - category_features(known["given"], loaded)
        lacking = lacking or {*known["structural"]} - {*columns}
        if lacking:
            raise InputError(f"{model.name}: the graph lacks its features {sorted(lacking)}")
        if known["given"] != given:
            positions = {name: at for at, name in enumerate(given)}
            given = known["given"]
            order = tuple(positions.get(name, -1) for name in given)
        columns = {name: columns[name] for name in known["structural"]}
        scaling = Scaling(model.tensor("feature_shift"), model.tensor("feature_scale"))
    _require_finite(loaded, columns)
    if columns and not model:
        more = fit_scaling([signed_log1p([*columns.values()])], len(columns), "standard")
        spread = more.scale.clip(min=_LEAST_SPREAD)
        scaling = Scaling(np.r_[scaling.shift, more.shift], np.r_[scaling.scale, spread])
    if columns:
        context.draft.write("structural", pa.table(columns))
    kinds = ["given"] * len(given) + ["structural"] * len(columns)
    described = {"feature": [*given, *columns], "kind": kinds}
    texts = {name: pa.array(values, pa.string()) for name, values in described.items()}
    context.draft.write("scaling", pa.table(texts | vars(scaling)))
    return Features(loaded, context.draft.file("structural") if columns else None, scaling, order)


def _require_finite(loaded: StoredGraph, columns: Columns) -> None:
    """Of the structural features only weight totals can overflow."""
    for name, values in columns.items():
        if not (finite := np.isfinite(values)).all():
            raise InputError(
                f"vertex {loaded.vertex_name(int(finite.argmin()))}: its {name} is too large for "
                "a 64-bit float; scale the weights down, or leave them out with --weight none"
            )


def _stored_blocks(file: Location, exact: bool) -> Iterator[Reals]:
    with open_parquet(file) as parquet:
        names = parquet.schema_arrow.names if exact else ["features"]
        for group in range(parquet.num_row_groups):
            table = parquet.read_row_group(group, names, use_threads=False)
            block: Reals = list_rows(table["features"])
            if len(names) > 1:
                block = block.astype(np.float64)
            for name in names[1:]:
                block[:, int(name.removeprefix("exact_"))] = table[name].to_numpy()
            yield block


def given_blocks(loaded: StoredGraph, *, exact: bool) -> Iterator[Reals]:
    """With `exact`, they are float64 if some feature was stored so."""
    if "features" in loaded.tables:
        for file in loaded.parts("features"):
            yield from _stored_blocks(file, exact)
    else:
        count, size = loaded.vertices, block_rows(16)
        yield from (np.empty((min(size, count - i), 0), np.float32) for i in range(0, count, size))
