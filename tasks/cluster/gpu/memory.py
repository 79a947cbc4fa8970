"""One memory pool a GPU for RMM, CuPy and PyTorch, and advice for when it runs out.

With separate pools, memory that one library had freed would be unavailable to the others.
"""

import re
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphmill.engines.errors import Refusal
from graphmill.tasks.cluster import devices

if TYPE_CHECKING:
    from graphmill.tasks.cluster.pool import Pool

# It starts small, so small work leaves the GPU to its other users. It also needs a maximum:
# only then does RMM give back idle blocks, which it cannot merge, to serve one larger request.
INITIAL_POOL_BYTES = 1 << 30

# Errors cross processes and C++ as various types, so they are recognised by their text.
_OUT_OF_MEMORY = re.compile(
    "OutOfMemoryError|out_of_memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    "|CUDA (error: )?out of memory|CU(BLAS|SPARSE)_STATUS_ALLOC_FAILED"
    "|emulated device cannot allocate"
)
_ADVICE = {
    "traverse": "spread the graph over several GPUs with --engine cugraph, or use --device cpu",
    "rank": "lower --hops, or use --device cpu",
    "train": "use more GPUs and --parts, a smaller --hidden or approximation, or --device cpu",
}


class OutOfMemoryError(MemoryError):
    """The work is known to be too large for one GPU, without trying it."""


def worker_options() -> dict[str, Any]:
    """The pool, as arguments of LocalCUDACluster."""
    if not find_spec("rmm"):
        return {}
    from graphmill.engines.cuda.gpu import POOL_SHARE

    # Dask-CUDA refuses a share where a GPU has no memory of its own.
    unified = any("N/A" in gpu for gpu in devices.installed_gpus())
    return {
        # Without a size there is no pool, and PyTorch would go to the driver for every tensor.
        "rmm_pool_size": INITIAL_POOL_BYTES,
        "rmm_maximum_pool_size": None if unified else POOL_SHARE,
        "rmm_allocator_external_lib_list": ["cupy", "torch"] if torch_has_cuda() else ["cupy"],
        # Kernels size their buffers by the free memory, and the pool's idle part counts as free.
        "rmm_track_allocations": True,
    }


def share_pool(*, with_torch: bool) -> None:
    """The same pool in this process. PyTorch is slow to import, so it joins only when asked."""
    if not find_spec("rmm"):
        return
    import cupy
    import rmm
    from rmm.allocators.cupy import rmm_cupy_allocator

    from graphmill.engines.cuda.gpu import POOL_SHARE

    current = rmm.mr.get_current_device_resource()
    # Any other resource is ours already, or belongs to the program that called us.
    if isinstance(current, rmm.mr.CudaMemoryResource):
        # RMM takes only multiples of 256 bytes.
        maximum = int(rmm.mr.available_device_memory()[1] * POOL_SHARE) // 256 * 256
        pool = rmm.mr.PoolMemoryResource(
            current, initial_pool_size=INITIAL_POOL_BYTES, maximum_pool_size=maximum
        )
        rmm.mr.set_current_device_resource(rmm.mr.TrackingResourceAdaptor(pool))
    cupy.cuda.set_allocator(rmm_cupy_allocator)
    if with_torch:
        import torch
        from rmm.allocators.torch import rmm_torch_allocator

        # RMM has no allocator for a PyTorch that cannot use the GPU.
        if rmm_torch_allocator is not None:
            # PyTorch keeps an allocator that it has begun to use.
            with suppress(RuntimeError):
                torch.cuda.memory.change_current_allocator(rmm_torch_allocator)


def free_memory() -> int:
    """Of this process's GPU. Asking opens it, so ask through a pool."""
    from graphmill.engines import cuda

    return cuda.open_device().free_memory()


@contextmanager
def released_after(pool: "Pool", release: Callable[[], None]) -> Iterator[None]:
    """Call `release` here and in each worker, however the block ends.

    Workers outlive a stage, and drop what they hold only when the host's memory is short.
    """
    try:
        yield
    except BaseException:
        # Not as a task, which would wait for any that still run.
        if pool.client and pool.client.status == "running":
            pool.client.run(release, on_error="ignore")
        raise
    finally:
        release()
    pool.on_each(release)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether it was the GPU's memory that ran out, and not the host's."""
    return bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))


@contextmanager
def explain_gpu_oom(stage: str) -> Iterator[None]:
    """Turn a GPU's lack of memory into advice."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        advice = _ADVICE.get(stage, "use --device cpu")
        raise Refusal(
            "the GPU ran out of memory. Finished stages and checkpoints are kept. If `nvidia-smi` "
            f"shows no other program on it, {advice} ({cause})"
        ) from error


def torch_has_cuda() -> bool:
    """From PyTorch's version file, since a parent must not import what could call CUDA."""
    spec = find_spec("torch")
    file = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    return bool(file and runpy.run_path(str(file)).get("cuda"))
