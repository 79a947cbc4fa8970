"""The kernels' source, and the sizes that it shares with their drivers."""

from importlib.resources import files
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

BLOCK = 256
# A row of this many arcs takes a warp, or a whole block.
WARP_ROW = 32
BLOCK_ROW = 1024
# The vertices that one block merges in shared memory.
RANGE = 1024
# The edges of a section that one block sweeps.
SWEEP_EDGES = 8 * BLOCK

Unit = Literal["spmv", "bfs", "betweenness", "sweeps"]


def source(unit: Unit, dtype: DTypeLike = np.float64) -> str:
    value = {"float32": "float", "float64": "double"}[np.dtype(dtype).name]
    sizes = f"{BLOCK=}, {WARP_ROW=}, {BLOCK_ROW=}, {RANGE=}, {SWEEP_EDGES=}"
    folder = files(__package__)
    texts = (folder.joinpath(name).read_text("utf-8") for name in ("common.cuh", f"{unit}.cu"))
    return "\n".join([f"using Value = {value};", f"constexpr int {sizes};", *texts])


def blocks_for(items: int, per_block: int = BLOCK) -> int:
    return -(-items // per_block)
