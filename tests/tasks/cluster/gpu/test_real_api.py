"""Our calls, held to the signatures of the real RAPIDS. It needs no GPU: `make check-gpu-api`."""

import inspect
import sys
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from importlib import import_module, metadata
from types import SimpleNamespace
from unittest.mock import create_autospec

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from graphmill.engines.cuda import gpu
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import checks, cugraph_calls, memory, paths
from graphmill.tasks.cluster.gpu.workers import gpu_cluster
from graphmill.tasks.cluster.local_workers import cluster_options
from tests.support.slurm import slurm_commands
from tests.tasks.cluster.gpu import standin

REASON = "RAPIDS is not installed: run `make check-gpu-api`"
cudf, cugraph, cupy, dask_cuda, dask_cudf, rmm = (
    pytest.importorskip(name, reason=REASON)
    for name in ("cudf", "cugraph", "cupy", "dask_cuda", "dask_cudf", "rmm")
)
cugraph_dask, comms = import_module("cugraph.dask"), import_module("cugraph.dask.comms.comms")
_NO_GPU = not devices.visible_gpus()
STOOD_IN = [
    *((getattr(cugraph, ours.__name__), ours) for ours in standin.ALGORITHMS),
    (cugraph.Graph, standin.Graph),
    (cugraph.Graph.from_cudf_edgelist, standin.Graph.from_cudf_edgelist),
    (cugraph.Graph.from_dask_cudf_edgelist, standin.Graph.from_dask_cudf_edgelist),
    (comms.initialize, standin.initialize),
    (comms.get_comms, standin.get_comms),
    (comms.destroy, standin.destroy),
]


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def bind(function, *arguments, **options):
    """A name that only `**kwargs` would take does not count."""
    signature = inspect.signature(function)
    named = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    return signature.replace(parameters=named).bind(*arguments, **options)


@pytest.mark.parametrize(("real", "ours"), STOOD_IN, ids=lambda each: each.__name__)
def test_the_stand_in_has_the_real_signature(real, ours):
    assert parameters(ours) == parameters(real)


def test_every_call_fits_cugraph_dask_too_and_reads_a_real_column(rapids, monkeypatch):
    call, values, called = cugraph_calls.DeviceGraph.call, cugraph_calls.DeviceGraph.values, []

    def checked_call(loaded, name, *arguments, **options):
        bind(getattr(cugraph_dask, name), loaded, *arguments, **options)
        called.append(name)
        return call(loaded, name, *arguments, **options)

    def checked_values(loaded, result, column, absent):
        for module in (cugraph, cugraph_dask):
            with open(getattr(module, called[-1]).__code__.co_filename) as source:
                assert f'"{column}"' in source.read()
        return values(loaded, result, column, absent)

    monkeypatch.setattr(cugraph_calls.DeviceGraph, "call", checked_call)
    monkeypatch.setattr(cugraph_calls.DeviceGraph, "values", checked_values)
    for path in paths.every():
        if "cugraph" in path:
            checks.run(path)
    assert set(called) == {algorithm.__name__ for algorithm in standin.ALGORITHMS}
    # The stand-in spreads frames with Dask's own function.
    assert dask_cudf.from_delayed is import_module("dask.dataframe").from_delayed


class Held:
    """A pandas object or class that allows only what its namesake in cuDF does."""

    def __init__(self, inner, calls):
        name = (inner if isinstance(inner, type) else type(inner)).__name__
        home = cudf.core.groupby.groupby if "GroupBy" in name else cudf
        self.inner, self.real, self.calls = inner, getattr(home, name), calls

    def __getattr__(self, name):
        real = getattr(self.real, name)
        if not callable(real):
            return self.hold(getattr(self.inner, name))
        own = partial(pa.array, self.inner) if name == "to_arrow" else getattr(self.inner, name)
        return partial(self.run, name, real if inspect.ismethod(real) else partial(real, None), own)

    def run(self, name, real, own, *arguments, **options):
        bind(real, *arguments, **options)
        self.calls.add(name)
        return self.hold(
            own(*(a.inner if isinstance(a, Held) else a for a in arguments), **options)
        )

    def hold(self, value):
        if isinstance(value, tuple):
            return tuple(map(self.hold, value))
        return Held(value, self.calls) if type(value).__module__.startswith("pandas") else value

    def __call__(self, *arguments):
        return self.run("__init__", partial(self.real.__init__, None), self.inner, *arguments)

    def __getitem__(self, key):
        return self.__getattr__("__getitem__")(key)

    def __len__(self):
        return self.__getattr__("__len__")()

    def __ne__(self, other):
        return self.__getattr__("__ne__")(other)


def test_loading_calls_only_what_cudf_has(monkeypatch):
    calls = set()
    held = SimpleNamespace(DataFrame=Held(pd.DataFrame, calls), Series=Held(pd.Series, calls))

    def read_parquet(*arguments, **options):
        bind(cudf.read_parquet, *arguments, **options)
        return Held(standin.read_parquet(*arguments, **options), calls)

    held.read_parquet = read_parquet
    monkeypatch.setattr(standin.state, "parquet_reads", 0, raising=False)
    monkeypatch.setitem(sys.modules, "cudf", held)
    checks.run("load")
    assert calls >= {"from_arrow", "to_arrow", "searchsorted", "agg", "merge", "value_counts"}
    assert calls >= {"factorize", "isna", "take"}
    with pytest.raises(TypeError):
        held.Series(np.arange(3)).drop_duplicates(subset=[])


def test_the_cluster_takes_our_options(monkeypatch):
    from distributed import LocalCluster, Nanny

    class Enough(Exception):
        pass

    real = dask_cuda.LocalCUDACluster
    libraries = ["cupy", "torch"] if import_module("torch").version.cuda else ["cupy"]

    def started(**options):
        # Each passes on what it does not know to the next.
        takers = (real, LocalCluster, Nanny)
        assert set(options) <= {name for each in takers for name, *_ in parameters(each)}
        bind(real, **{name: options[name] for name in options if name.startswith("rmm_")})
        assert options["rmm_pool_size"] > 0
        assert options["rmm_maximum_pool_size"] == gpu.POOL_SHARE
        assert options["rmm_allocator_external_lib_list"] == libraries
        raise Enough

    monkeypatch.setattr(dask_cuda, "LocalCUDACluster", started)
    with pytest.raises(Enough):
        gpu_cluster(cluster_options(2, None, "scratch"))


def stub(name):
    """RMM's classes are compiled, so their signatures are read from its type stubs."""
    import ast
    from pathlib import Path

    folder = Path(rmm.__file__).parent / "pylibrmm" / "memory_resource"
    tree = ast.parse((folder / "_memory_resource.pyi").read_text())
    (node,) = [each for each in tree.body if getattr(each, "name", None) == name]
    node.bases = []
    scope = {}
    exec("from __future__ import annotations\n" + ast.unparse(node), scope)
    assert hasattr(rmm.mr, name)
    return create_autospec(scope[name])


def test_the_driver_shares_one_pool(monkeypatch):
    import torch
    from rmm.allocators import cupy as for_cupy
    from rmm.allocators import torch as for_torch

    def spy(owner, name, double):
        monkeypatch.setattr(owner, name, double)
        return double

    pool, tracker, current, change, available = (
        spy(rmm.mr, name, stub(name))
        for name in (
            *("PoolMemoryResource", "TrackingResourceAdaptor"),
            *("get_current_device_resource", "set_current_device_resource"),
            "available_device_memory",
        )
    )
    available.return_value = 9 * 10**9, 10**10 + 100
    current.return_value = create_autospec(rmm.mr.CudaMemoryResource, instance=True)
    to_cupy = spy(cupy.cuda, "set_allocator", create_autospec(lambda allocator: None))
    name = "change_current_allocator"
    to_torch = spy(torch.cuda.memory, name, create_autospec(getattr(torch.cuda.memory, name)))
    monkeypatch.setattr(for_torch, "rmm_torch_allocator", "the allocator")

    memory.share_pool(with_torch=True)
    assert pool.call_args.kwargs["maximum_pool_size"] == 9 * 10**9
    tracker.assert_called_once_with(pool.return_value)
    change.assert_called_once_with(tracker.return_value)
    to_cupy.assert_called_once_with(for_cupy.rmm_cupy_allocator)
    to_torch.assert_called_once_with("the allocator")

    tracking = current.return_value = tracker.return_value
    assert hasattr(rmm.mr.UpstreamResourceAdaptor, "upstream_mr")
    tracking.upstream_mr = pool.return_value
    pool.return_value.pool_size.return_value, tracking.get_allocated_bytes.return_value = 100, 30
    assert gpu._idle_in_rmm() == 70
    # As RMM leaves it for a PyTorch that cannot use the GPU.
    monkeypatch.setattr(for_torch, "rmm_torch_allocator", None)
    memory.share_pool(with_torch=True)
    assert (change.call_count, to_torch.call_count) == (1, 1)


def test_cugraphs_communicator_leaves_out_the_workers_that_we_strike_off():
    from raft_dask.common.comms import Comms

    joined = Comms(client=create_autospec(import_module("distributed").Client, instance=True))
    joined.worker_addresses = ["survivor"]
    joined.destroy()
    assert joined.client.run.call_args.kwargs["workers"] == ["survivor"]


def test_dask_cuda_takes_the_slurm_recipes_options(tmp_path):
    from dask_cuda.cli import worker

    program, *arguments = slurm_commands(tmp_path)["srun"].arguments
    assert program in {each.name for each in metadata.distribution("dask-cuda").entry_points}
    options = worker.make_context(program, arguments).params
    assert not options["preload_argv"]
    assert options["memory_limit"] == "0"
    assert float(options["rmm_maximum_pool_size"]) == gpu.POOL_SHARE


def test_nccl_is_built_and_connected_as_we_call_it():
    import torch.distributed as dist

    if not dist.is_nccl_available():
        pytest.skip("this PyTorch is a CPU build")
    # Arguments that fit no constructor would be a TypeError.
    with pytest.raises(ValueError, match="no GPUs found") if _NO_GPU else nullcontext():
        dist.ProcessGroupNCCL(dist.HashStore(), 0, 1, timedelta(seconds=1))
    assert "torch.device" in dist.ProcessGroupNCCL.eager_connect_single_device.__doc__
