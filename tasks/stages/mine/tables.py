"""The tables `counts` and `estimates`."""

from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa

from graphmill.engines.mining.job import MiningJob, short_name


def count_table(*jobs: MiningJob, **counts: Sequence[int]) -> pa.Table:
    """A row for each query, with columns of exact integers."""
    queries = [query for job in jobs for query in job.queries]
    return pa.table(
        {
            "pattern": pa.array([short_name(query.name) for query in queries], pa.string()),
            "induced": pa.array([query.induced for query in queries], pa.bool_()),
            **{name: _decimals(values) for name, values in counts.items()},
        }
    )


def _decimals(values: Sequence[int]) -> pa.Array:
    """The narrowest decimal type that holds them all, or else their digits as text."""
    for kind in (pa.decimal128(38, 0), pa.decimal256(76, 0)):
        if max(values) < 10**kind.precision:
            return pa.array([Decimal(value) for value in values], kind)
    return pa.array([str(value) for value in values], pa.string())
