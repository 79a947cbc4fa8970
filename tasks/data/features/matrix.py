"""The features that the model sees: the given ones and the structural ones, scaled."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.blocks import equal_blocks
from graphmill.engines.gnn.features import (
    MAX_FEATURE,
    NotFinite,
    Reals,
    Scaling,
    TooLarge,
    fit_scaling,
    signed_log1p,
)
from graphmill.engines.gnn.parts import Floats
from graphmill.storage.parquet import ParquetTable
from graphmill.storage.readers.buffers import to_arrow, to_numpy
from graphmill.tasks.data.features.categories import category_features
from graphmill.tasks.data.features.structural import structural_features
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.part_files import block_rows
from graphmill.tasks.runtime.context import Context

# Of a logarithm. Scaled up, a feature that hardly varies here would swamp the others elsewhere.
_LEAST_SPREAD = 0.25
_STRUCTURAL_ROWS = 1 << 17


@dataclass(frozen=True)
class Features:
    """How any worker reads rows of the scaled feature matrix."""

    loaded: StoredGraph
    structural: ParquetTable | None
    scaling: Scaling
    order: tuple[int, ...] | None
    """The given columns as a saved model takes them, if the node table has them otherwise.
    -1 stands for a category that no vertex has."""

    @property
    def width(self) -> int:
        return len(self.scaling.shift)

    def rows(self, vertices: range) -> Floats:
        rows, filled = np.empty((len(vertices), self.width), np.float32), 0
        extra = self._structural_rows(vertices)
        # A model file with a float32 shift was trained on rounded features, and still gets them.
        exact = self.scaling.shift.dtype == np.float64
        for block in given_blocks(self.loaded, vertices, exact=exact):
            at = slice(filled, filled + len(block))
            if self.order is not None:
                block = np.pad(block, [(0, 0), (0, 1)])[:, self.order]
            if extra.shape[1]:
                block = np.hstack([block, extra[at]])
            rows[at], filled = self._scaled(block, vertices.start + filled), at.stop
        return rows

    def _structural_rows(self, vertices: range) -> Floats:
        if self.structural is None:
            return np.empty((len(vertices), 0), np.float32)
        batches = (batch.columns for batch in self.structural.batches(vertices))
        return np.concatenate([signed_log1p([*map(to_numpy, columns)]) for columns in batches])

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
    blocks = equal_blocks(given_blocks(loaded, exact=True), block_rows(len(given)))
    try:
        scaling = fit_scaling(blocks, len(given), settings.scaling)
    except NotFinite as bad:
        raise InputError(
            f"vertex {loaded.vertex_name(bad.vertex)}: feature {given[bad.column]} is NaN or "
            "infinite; fill it in, or leave the column out"
        ) from None
    model, order = context.plan.model, None
    columns = _keep_structural(context) if settings.structural else {}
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
    structural = _write_structural(context, columns) if columns else None
    if structural is not None and not model:
        logs = (signed_log1p([*each.values()]) for each in _structural_blocks(context, columns))
        more = fit_scaling(logs, len(columns), "standard")
        spread = more.scale.clip(min=_LEAST_SPREAD)
        scaling = Scaling(np.r_[scaling.shift, more.shift], np.r_[scaling.scale, spread])
    kinds = ["given"] * len(given) + ["structural"] * len(columns)
    described = {"feature": [*given, *columns], "kind": kinds}
    texts = {name: pa.array(values, pa.string()) for name, values in described.items()}
    context.draft.write("scaling", pa.table(texts | vars(scaling)))
    return Features(loaded, structural, scaling, order)


class _Kept(NamedTuple):
    """A column that waits in the scratch area."""

    file: str
    dtype: np.dtype[Any]


def _keep_structural(context: Context) -> dict[str, _Kept]:
    kept = {}
    for number, (name, values) in enumerate(structural_features(context)):
        kept[name] = _Kept(f"structural/{number}", values.dtype)
        context.scratch.put(kept[name].file, values)
    return kept


def _structural_blocks(
    context: Context, columns: Mapping[str, _Kept]
) -> Iterator[dict[str, NDArray[Any]]]:
    vertices, get = context.graph.vertices, context.scratch.get
    for start in range(0, vertices, _STRUCTURAL_ROWS):
        stop = min(start + _STRUCTURAL_ROWS, vertices)
        yield {name: get(*kept, start, stop) for name, kept in columns.items()}


def _write_structural(context: Context, columns: Mapping[str, _Kept]) -> ParquetTable:
    schema = pa.schema((name, pa.from_numpy_dtype(kept.dtype)) for name, kept in columns.items())
    with context.draft.writer("structural", schema) as writer:
        for number, block in enumerate(_structural_blocks(context, columns)):
            _require_finite(context.graph, block, number * _STRUCTURAL_ROWS)
            writer.write_table(pa.table([*map(to_arrow, block.values())], schema=schema))
    return ParquetTable((context.draft.file("structural"),))


def _require_finite(loaded: StoredGraph, columns: Mapping[str, NDArray[Any]], start: int) -> None:
    """Of the structural features only weight totals can overflow."""
    for name, values in columns.items():
        if not (finite := np.isfinite(values)).all():
            raise InputError(
                f"vertex {loaded.vertex_name(start + int(finite.argmin()))}: its {name} is too "
                "large for a 64-bit float; scale the weights down, or leave them out with "
                "--weight none"
            )


def given_blocks(
    loaded: StoredGraph, vertices: range | None = None, *, exact: bool
) -> Iterator[Reals]:
    """The node table's features. With `exact`, they are float64 if some feature was stored so."""
    vertices = range(loaded.vertices) if vertices is None else vertices
    if "features" not in loaded.tables:
        count, size = len(vertices), block_rows(16)
        yield from (np.empty((min(size, count - i), 0), np.float32) for i in range(0, count, size))
        return
    table = loaded.table("features")
    names = table.schema.names if exact else ["features"]
    for batch in table.batches(vertices, names, block_rows(loaded.metrics["features"])):
        block: Reals = to_numpy(batch["features"].flatten()).reshape(len(batch), -1)
        if len(names) > 1:
            block = block.astype(np.float64)
        for name in names[1:]:
            block[:, int(name.removeprefix("exact_"))] = to_numpy(batch[name])
        yield block
