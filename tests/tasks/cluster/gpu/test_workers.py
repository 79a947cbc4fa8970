"""Finding GPUs and giving each a worker, with a script in the place of nvidia-smi."""

import os
import subprocess
import sys

import pytest

from graphmill.configs.cluster import ClusterSettings
from graphmill.configs.errors import InputError, StageFailed
from graphmill.storage.files import Location
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.cluster.gpu import memory, paths


@pytest.fixture
def three_gpus(tmp_path, monkeypatch):
    (script := tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + "echo 'A GPU, 1 MiB, 1.0'\n" * 3)
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "find_spec", lambda name: name == "cupy")
    monkeypatch.setattr(devices, "_driver_cuda_version", lambda: 13000)
    caches = devices.installed_gpus, devices._why_driver_is_too_old
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize(
    ("chosen", "visible"), [("", 0), ("-1", 0), ("2, 0", 2), ("1,7,2", 1), ("GPU-8f,MIG-2a", 2)]
)
def test_visible_gpus_follow_cudas_rule(three_gpus, monkeypatch, chosen, visible):
    assert devices.visible_gpus() == ["0", "1", "2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert len(devices.visible_gpus()) == visible


def test_gpu_work_runs_in_the_driver_only_with_one_worker(three_gpus, tmp_path, monkeypatch):
    pools = []
    monkeypatch.setattr(memory, "share_pool", lambda with_torch: pools.append(with_torch))
    # The cluster starts in another process, which must not find Dask-CUDA either.
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['dask_cuda'] = None")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    with Cluster(ClusterSettings(), Location.of(".")) as cluster:
        assert cluster.pool(small=True).client is None
        pool = cluster.pool(small=True, gpu=True)
        assert sorted(pool.on_each(os.getenv, "CUDA_VISIBLE_DEVICES")) == ["1", "2"]
    assert (pools, os.environ["CUDA_VISIBLE_DEVICES"]) == ([], "2,1")
    with Cluster(ClusterSettings(workers=1), Location.of(".")) as cluster:
        assert cluster.pool(gpu=True, torch=True).client is None
    assert pools == [True]
    with pytest.raises(InputError, match="one worker a GPU, and 2 are visible"):
        Cluster(ClusterSettings(workers=3), Location.of(".")).pool()


@pytest.mark.parametrize(("wheel", "device"), [("cupy-cuda13x", "cpu"), ("cupy-cuda12x", "gpu")])
def test_a_driver_too_old_for_cupy_means_no_gpu(three_gpus, monkeypatch, wheel, device):
    monkeypatch.setattr(devices, "_driver_cuda_version", lambda: 12040)
    monkeypatch.setattr(devices, "_version", {wheel: "14.2.0"}.get)
    assert Cluster(ClusterSettings(), Location.of(".")).device == device
    if device == "cpu":
        with pytest.raises(InputError, match=r"CUDA 12\.4 at most.*driver 580 or later"):
            Cluster(ClusterSettings(device="gpu"), Location.of(".")).pool()


def test_auto_goes_on_with_cpu_workers_if_the_gpus_do_not_start(
    three_gpus, tmp_path, monkeypatch, heard
):
    busy = "def LocalCUDACluster(**options):\n    raise RuntimeError('the GPU is busy')"
    (tmp_path / "dask_cuda.py").write_text(busy)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(paths, "obstacle", lambda path: None)
    with Cluster(ClusterSettings(workers=2), Location.of(".")) as cluster:
        assert cluster.pool().on_each(os.getenv, "CUDA_VISIBLE_DEVICES") == [None, None]
        assert not cluster.on_gpu("bfs", heard)
    (warning,) = heard.warnings
    assert warning.endswith("the Dask workers did not start: RuntimeError: the GPU is busy")
    with pytest.raises(StageFailed, match="the GPU is busy"):
        Cluster(ClusterSettings(device="gpu"), Location.of(".")).pool()


@pytest.mark.parametrize(
    ("error", "of_the_gpu"),
    [
        (type("OutOfMemoryError", (MemoryError,), {})("allocating 512 bytes"), True),
        (MemoryError("std::bad_alloc: out_of_memory: RMM failure"), True),
        (RuntimeError("rank 1 on tcp://w failed: OutOfMemoryError: CUDA out of memory."), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), True),
        (MemoryError("Unable to allocate 8.00 GiB for an array"), False),
        (RuntimeError("if workers are running out of memory, use more of them"), False),
    ],
)
def test_the_gpus_memory_is_told_from_the_hosts(error, of_the_gpu):
    assert memory.is_out_of_memory(error) == of_the_gpu


def test_no_stage_imports_a_gpu_library():
    program = """
import sys
sys.modules.update(dict.fromkeys(["cudf", "cugraph", "cupy", "dask_cuda", "dask_cudf", "rmm"]))
import graphmill.doctor, graphmill.tasks.stages.load.body, graphmill.tasks.stages.mine.body
import graphmill.tasks.stages.traverse.body
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True)
