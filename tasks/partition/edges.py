"""The stored edges a row group at a time, for work that must not hold them all."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.outputs import Output, open_parquet


def edge_batches(
    loaded: Output, *, backwards: bool = False
) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int32]]]:
    """Batches of (src, dst). Going backwards reverses the batches, not the rows in each."""
    step = -1 if backwards else 1
    for file in loaded.parts("edges")[::step]:
        with open_parquet(file) as parquet:
            for group in range(parquet.num_row_groups)[::step]:
                batch = parquet.read_row_group(group, ["src", "dst"])
                yield batch["src"].to_numpy(), batch["dst"].to_numpy()
