"""The memory that a blocked SpMV takes."""

import numpy as np

from graphmill.engines.traversal.spmv import SpMV


def layout_bytes(spmv: SpMV) -> int:
    """Its layout and partial sums, without the graph. It is 0 for the plain SpMV."""
    fields = [*getattr(spmv, "layout", ()), getattr(spmv, "partials", None)]
    return sum(field.nbytes for field in fields if isinstance(field, np.ndarray))
