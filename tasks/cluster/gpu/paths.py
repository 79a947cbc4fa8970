"""Each piece of work that can run on a GPU, and what it needs there."""

from importlib.util import find_spec
from typing import NamedTuple

from graphmill.tasks.cluster import devices


class GpuPath(NamedTuple):
    stage: str
    # The module that does the work.
    library: str


PATHS = {
    "load": GpuPath("load", "cudf"),
    "mine": GpuPath("mine", "cupy"),
    "cugraph triangles": GpuPath("mine", "cugraph"),
    **{name: GpuPath("traverse", "cupy") for name in ("pagerank", "bfs", "betweenness")},
    **{
        f"cugraph {name}": GpuPath("traverse", "cugraph")
        for name in ("sssp", "components", "cores", "pagerank", "bfs", "betweenness")
    },
    "train": GpuPath("train", "torch"),
}
LIBRARIES = {"cudf": "cuDF", "cugraph": "cuGraph", "cupy": "CuPy", "torch": "PyTorch"}


def obstacle(path: str) -> str | None:
    """Why this process cannot even try the path, or None."""
    library = PATHS[path].library
    if devices.emulated():
        return None if library == "cupy" else f"the emulator cannot run {LIBRARIES[library]}"
    if reason := devices.why_no_gpu():
        return reason
    return None if find_spec(library) else f"{LIBRARIES[library]} is not installed"
