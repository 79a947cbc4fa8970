"""Each piece of work that can run on a GPU, and what it needs there."""

from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from graphmill.tasks.cluster import devices
from graphmill.tasks.runtime import registry


class GpuPath(NamedTuple):
    stage: str
    # The module that does the work.
    library: str


_PATHS = {
    "load": GpuPath("load", "cudf"),
    "mine": GpuPath("mine", "cupy"),
    "cugraph triangles": GpuPath("mine", "cugraph"),
    **{name: GpuPath("traverse", "cupy") for name in ("pagerank", "bfs", "betweenness")},
    **{
        f"cugraph {name}": GpuPath("traverse", "cugraph")
        for name in ("sssp", "components", "cores", "pagerank", "bfs", "betweenness")
    },
    "train": GpuPath("train", "torch"),
    "trees": GpuPath("rank", "xgboost"),
}
LIBRARIES = {
    "cudf": "cuDF",
    "cugraph": "cuGraph",
    "cupy": "CuPy",
    "torch": "PyTorch",
    "xgboost": "XGBoost",
}


@cache
def every() -> dict[str, GpuPath]:
    """In the order of their stages."""
    found: dict[str, GpuPath] = {}
    for stage in registry.stages().values():
        found |= {name: path for name, path in _PATHS.items() if path.stage == stage.name}
        found |= {name: GpuPath(stage.name, work.library) for name, work in stage.gpu_paths.items()}
    return found


def obstacle(path: str) -> str | None:
    """Why this process cannot even try the path, or None."""
    library = every()[path].library
    if devices.emulated():
        return None if library == "cupy" else f"the emulator cannot run {LIBRARIES[library]}"
    if reason := devices.why_no_gpu():
        return reason
    return why_unusable(library)


def why_unusable(library: str, *, for_cuda: bool = True) -> str | None:
    if not find_spec(library):
        return f"{LIBRARIES[library]} is not installed"
    if library == "xgboost" and for_cuda:
        from graphmill.engines.ranking.trees import built_for_cuda

        if not built_for_cuda():
            return "this XGBoost is built without CUDA; replace xgboost-cpu with xgboost-cu13"
    return None
