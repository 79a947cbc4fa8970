"""Where a stage runs its network."""

from graphmill.configs.errors import InputError
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.runtime.context import Context


def torch_pool(context: Context, small: bool) -> tuple[Pool, bool]:
    """Where a network runs, and whether that is on GPUs."""
    gpu = context.cluster.on_gpu("train", context.listener)
    pool = context.cluster.pool(small=small, gpu=gpu, torch=True)
    if gpu and not all(pool.on_each(_torch_has_gpu)):
        if context.settings.cluster.device == "gpu":
            raise InputError("--device gpu: this PyTorch cannot use the GPU; install a CUDA build")
        context.listener.warn("this PyTorch cannot use the GPU, so the model runs on the CPU")
        gpu = False
    return pool, gpu


def _torch_has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
