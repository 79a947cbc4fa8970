"""The features stage's output, as later stages see it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.outputs import Output, open_parquet

if TYPE_CHECKING:
    from graphmill.tasks.runtime.plan import Plan


@dataclass(frozen=True)
class Column:
    """A row of the table `feature_columns`."""

    name: str
    # Whether it is a column of the node table, as given.
    own: bool
    # Where its base comes from: own, edges, timing, or the name of a stage.
    kind: str
    # The column that it aggregates over the vertices `hops` steps away. At 0 hops, itself.
    base: str
    hops: int
    description: str


class FeatureTable(Output):
    """It holds no arrays, so it is cheap to send to a worker. NaN is an undefined value."""

    @classmethod
    def of(cls, output: Output) -> FeatureTable:
        return cls(output.folder, output.manifest)

    @cached_property
    def described(self) -> list[Column]:
        return [Column(**row) for row in self.read("feature_columns").to_pylist()]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.described]

    @cached_property
    def exact(self) -> list[str]:
        """The float64 columns. Shift them before a cast to float32, or their differences go."""
        with open_parquet(self.parts("features")[0]) as parquet:
            schema = parquet.schema_arrow
        return [name for name in self.names if schema.field(name).type == pa.float64()]

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each row group's first row and matrix, which is float64 only if a named column is."""
        names = self.names if names is None else list(names)
        dtype, start = np.float64 if set(names) & set(self.exact) else np.float32, 0
        for file in self.parts("features"):
            with open_parquet(file) as parquet:
                for group in range(parquet.num_row_groups):
                    table = parquet.read_row_group(group, names)
                    rows = parquet.metadata.row_group(group).num_rows
                    block = np.empty((len(names), rows), dtype)
                    for row, name in zip(block, names, strict=True):
                        row[:] = table[name].to_numpy()
                    yield start, np.ascontiguousarray(block.T)
                    start += rows

    def matrix(
        self,
        names: Sequence[str] | None = None,
        rows: NDArray[np.integer[Any]] | None = None,
        shift: NDArray[np.float64] | None = None,
    ) -> NDArray[np.float32]:
        """The named columns of the sorted `rows`, less `shift`, which is subtracted in float64."""
        names = self.names if names is None else names
        count = self.metrics["vertices"] if rows is None else len(rows)
        matrix, filled = np.empty((count, len(names)), np.float32), 0
        for start, block in self.blocks(names):
            if rows is not None:
                block = block[rows[filled : np.searchsorted(rows, start + len(block))] - start]
            matrix[filled : filled + len(block)] = block if shift is None else block - shift
            filled += len(block)
        return matrix

    def recipe(self, plan: Plan) -> dict[str, Any]:
        """By stage, the settings that make these very columns on another graph."""
        kinds = {column.kind for column in self.described}
        offering = [name for name in plan.table_offers if name in kinds]
        return {"features": {"hops": self.metrics["hops"], "columns": self.names}} | {
            name: plan.settings.section(name).identity() for name in offering
        }
