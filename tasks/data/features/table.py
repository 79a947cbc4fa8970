"""The features stage's output, as later stages see it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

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

    def recipe(self, plan: Plan) -> dict[str, Any]:
        """By stage, the settings that make these very columns on another graph."""
        kinds = {column.kind for column in self.described}
        offering = [name for name in plan.table_offers if name in kinds]
        return {"features": {"hops": self.metrics["hops"], "columns": self.names}} | {
            name: plan.settings.section(name).identity() for name in offering
        }
