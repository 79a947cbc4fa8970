"""Renumbering and de-duplication on data frames: cuDF's on a GPU, or pandas' in tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.load import Duplicates
from graphmill.storage.renumbering import HostRenumberer, Indices, Keys, SimpleEdges

# The longest column that cuDF can hold.
MOST_ROWS = 2**31 - 1


@dataclass(frozen=True)
class FrameRenumberer:
    """It names its library and holds nothing of it, so a parent with no GPU can send it out."""

    library: str = "cudf"

    def number(self, columns: Sequence[pa.Array]) -> tuple[pa.Array, list[Indices]]:
        kind = pa.string() if any(c.type == pa.string() for c in columns) else pa.int64()
        ends = np.cumsum([len(column) for column in columns])
        if not 0 < ends[-1] <= MOST_ROWS:
            return HostRenumberer().number(columns)
        values = self._series(pa.chunked_array([column.cast(kind) for column in columns]))
        ids = values.drop_duplicates().sort_values(ignore_index=True)
        ranks = self._to_host(ids.searchsorted(values))
        return series_to_arrow(ids).cast(kind), np.split(ranks, ends[:-1])

    def simplify(
        self, keys: Keys, weights: NDArray[np.float64] | None, rule: Duplicates
    ) -> SimpleEdges:
        if not 0 < len(keys) <= MOST_ROWS:
            return HostRenumberer().simplify(keys, weights, rule)
        frames = import_module(self.library)
        if rule == "count" or (rule == "sum" and weights is None):
            counts = frames.Series(keys).value_counts(sort=False).sort_index()
            return SimpleEdges(
                _writable(counts.index), counts.astype("float64").to_numpy(copy=True)
            )
        if weights is None:
            return SimpleEdges(_writable(frames.Series(keys).drop_duplicates().sort_values()), None)
        edges = frames.DataFrame({"key": keys, "weight": weights})
        if rule != "first":
            merged = edges.groupby("key", sort=True)["weight"].agg(rule)
            return SimpleEdges(_writable(merged.index), _writable(merged))
        # cuDF has no stable sort by name, but its drop_duplicates does keep the first.
        firsts = edges.drop_duplicates(subset=["key"], keep="first").sort_values("key")
        paired = edges.merge(firsts, on="key", suffixes=("", "_first"))
        conflicts = int((paired["weight"] != paired["weight_first"]).sum())
        return SimpleEdges(_writable(firsts["key"]), _writable(firsts["weight"]), conflicts)

    def _series(self, values: pa.Array | pa.ChunkedArray) -> Any:
        return import_module(self.library).DataFrame.from_arrow(pa.table({"id": values}))["id"]

    def _to_host(self, ranks: Any) -> Indices:
        """A search gives a CuPy array under cuDF, and a NumPy one under pandas."""
        return _writable(import_module(self.library).Series(ranks.astype(np.int32)))


def _writable(column: Any) -> NDArray[Any]:
    values: NDArray[Any] = column.to_numpy(copy=True)
    return values


def series_to_arrow(series: Any) -> pa.Array:
    array = series.to_arrow() if hasattr(series, "to_arrow") else pa.array(series)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
