"""A divided algorithm's result, which stays in scratch and is read a range at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.ranges import merge_descending
from graphmill.tasks.data.by_range import MIN_RANGE_VERTICES, Division, RangeArray, ResultColumn
from graphmill.tasks.data.edge_grid import Share
from graphmill.tasks.stages.traverse.job import ComponentSizes, Route

# The driver merges about this many values at a time.
_MERGED_VALUES = 1 << 18


@dataclass
class DividedResult:
    """It answers the same questions as a `TraversalResult`."""

    division: Division
    column: ResultColumn
    metrics: dict[str, Any] = field(default_factory=dict)
    sizes: ComponentSizes | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    blocking: str = "ranges"
    route: Route = "cpu"

    @property
    def device(self) -> str:
        return "cpu" if self.route == "cpu" else "gpu"

    def highest(self, count: int) -> list[tuple[int, Any]]:
        return self.division.highest(self.column.array, count)

    def component_sizes(self) -> ComponentSizes:
        assert self.sizes is not None
        return self.sizes

    def descending(self) -> Iterator[NDArray[Any]]:
        runs, lengths = self._sorted_runs
        window = max(_MERGED_VALUES // len(lengths), MIN_RANGE_VERTICES)
        return merge_descending(runs.get, lengths, window)

    @property
    def not_null(self) -> int:
        return sum(self._sorted_runs[1])

    @property
    def largest(self) -> Any:
        return next(self.descending())[0]

    @cached_property
    def _sorted_runs(self) -> tuple[RangeArray, list[int]]:
        runs = self.column.array.beside("sorted", self.column.dtype)
        return runs, self.division.each(_sort, self.column, runs)


def _sort(share: Share, column: ResultColumn, runs: RangeArray) -> int:
    values = column.array.get(share.number)
    if column.null is not None:
        values = values[values != column.null]
    runs.put(share.number, np.sort(values)[::-1])
    return len(values)
