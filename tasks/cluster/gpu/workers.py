"""Local Dask workers, one on each GPU."""

from importlib.util import find_spec
from typing import Any

from distributed import LocalCluster

from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import memory

_START_SECONDS = 300


def gpu_cluster(options: dict[str, Any]) -> LocalCluster:
    """`options` are those of LocalCluster."""
    if not find_spec("dask_cuda"):
        # `new_worker_spec` is applied per worker only when scaling, so start with none.
        pinned = _OneGpuPerWorker(processes=True, **options | {"n_workers": 0})  # type: ignore[no-untyped-call]
        pinned.scale(options["n_workers"])  # type: ignore[no-untyped-call]
        pinned.wait_for_workers(options["n_workers"], timeout=_START_SECONDS)
        return pinned
    from dask_cuda import LocalCUDACluster

    cluster: LocalCluster = LocalCUDACluster(**options, **memory.worker_options())
    return cluster


class _OneGpuPerWorker(LocalCluster):
    """Our kernels and training need no RAPIDS: only that each worker sees its own GPU."""

    def new_worker_spec(self) -> dict[int, Any]:
        ((number, spec),) = super().new_worker_spec().items()  # type: ignore[no-untyped-call]
        environment = {"CUDA_VISIBLE_DEVICES": devices.visible_gpus()[number]}
        return {number: {**spec, "options": {**spec["options"], "env": environment}}}
