"""The sections of gpu.py that time nothing: opening the device, and each path's check."""

from argparse import Namespace
from functools import partial

from benchmarks.gpu_runner import Cases, Figures, Skip
from graphmill.engines.cuda import open_device
from graphmill.engines.emulation import emulated
from graphmill.tasks.cluster.gpu import memory, paths


def require(library: str) -> None:
    """Skips the case without the library. With it, sets up RMM's pool as the stages do.

    Under the emulator the CPU stands in for PyTorch's and XGBoost's GPU, but not for RAPIDS.
    """
    if emulated() and library == "cupy":
        return
    if reason := paths.why_unusable(library, for_cuda=not emulated()):
        raise Skip(reason)
    if emulated() and library in ("cudf", "cugraph"):
        raise Skip(f"the emulator cannot run {paths.LIBRARIES[library]}")
    if not emulated():
        memory.share_pool(with_torch=library == "torch")


def device(options: Namespace) -> Cases:
    def describe() -> Figures:
        opened = open_device()
        return {
            "name": opened.name,
            "multiprocessors": opened.multiprocessors,
            "cache_bytes": opened.cache_bytes,
            "free_bytes": opened.free_memory(),
        }

    return {"open": describe}


def checks(options: Namespace) -> Cases:
    return {path: partial(_check, path) for path in paths.every()}


def _check(path: str) -> Figures:
    from graphmill.tasks.cluster.gpu import checks

    require(paths.every()[path].library)
    checks.run(path)
    return {}
