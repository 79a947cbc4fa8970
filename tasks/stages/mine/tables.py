"""The tables `counts` and `estimates`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from graphmill.engines.mining.job import MiningJob, short_name
from graphmill.storage.readers.buffers import string_array, to_arrow


def count_table(*jobs: MiningJob, **counts: Sequence[int]) -> pa.Table:
    """A row for each query, with columns of exact integers."""
    queries = [query for job in jobs for query in job.queries]
    return pa.table(
        {
            "pattern": string_array([short_name(query.name) for query in queries]),
            "induced": to_arrow(np.array([query.induced for query in queries], np.bool_)),
            **{name: _decimals(values) for name, values in counts.items()},
        }
    )


def _decimals(values: Sequence[int]) -> pa.Array:
    """The narrowest decimal type that holds them all, or else their digits as text."""
    digits = string_array([str(value) for value in values])
    for kind in (pa.decimal128(38, 0), pa.decimal256(76, 0)):
        if max(values) < 10**kind.precision:
            return digits.cast(kind)
    return digits
