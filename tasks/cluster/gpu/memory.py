"""One memory pool a GPU for RMM, CuPy and PyTorch, and advice for when it runs out.

With separate pools, memory that one library had freed would be unavailable to the others.
"""

import re
import runpy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from graphmill.engines.errors import Refusal

# It grows as needed. A small start leaves room for NCCL, and for the GPU's other users.
INITIAL_POOL_BYTES = 1 << 30

# Errors cross processes and C++ as various types, so they are recognised by their text.
_OUT_OF_MEMORY = re.compile(
    "OutOfMemoryError|out_of_memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    "|CUDA (error: )?out of memory|emulated device cannot allocate"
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
    return {
        # Without a size there is no pool, and PyTorch would go to the driver for every tensor.
        "rmm_pool_size": INITIAL_POOL_BYTES,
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

    current = rmm.mr.get_current_device_resource()
    # Any other resource is ours already, or belongs to the program that called us.
    if isinstance(current, rmm.mr.CudaMemoryResource):
        pool = rmm.mr.PoolMemoryResource(current, initial_pool_size=INITIAL_POOL_BYTES)
        rmm.mr.set_current_device_resource(rmm.mr.TrackingResourceAdaptor(pool))
    cupy.cuda.set_allocator(rmm_cupy_allocator)
    if with_torch:
        import torch

        # RMM has no allocator for a CPU build, and PyTorch keeps one that it has begun to use.
        with suppress(ImportError, RuntimeError):
            from rmm.allocators.torch import rmm_torch_allocator

            torch.cuda.memory.change_current_allocator(rmm_torch_allocator)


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
