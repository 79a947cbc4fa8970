"""What `Gpu` asks of CuPy and RMM, with stand-ins for both."""

import sys
from types import SimpleNamespace as Space

import numpy as np
import pytest

from graphmill.engines.cuda import Gpu


class OnDevice(np.ndarray):
    def set(self, array):
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self[...] = array


@pytest.fixture
def card(monkeypatch):
    """A GPU of 1,000 bytes. Its CuPy has no `asarray`, which would pin a copy on the host."""
    card = Space(id=0, mem_info=(600, 1000), synchronize=lambda: None)
    properties = {"name": b"a GPU", "multiProcessorCount": 1, "l2CacheSize": 1}
    cupy = Space(
        cuda=Space(Device=lambda: card, runtime=Space(getDeviceProperties=lambda _: properties)),
        empty=OnDevice,
        get_default_memory_pool=lambda: Space(free_bytes=lambda: 5),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "rmm", None)
    return card


def test_an_upload_is_a_contiguous_copy(card):
    strided = np.arange(12, dtype=np.int16).reshape(3, 4)[:, ::2]
    uploaded = Gpu().upload(strided)
    assert (uploaded.tolist(), uploaded.dtype) == (strided.tolist(), np.int16)


def test_a_source_goes_to_cupy_once_however_often_the_device_is_opened(card):
    cupy, sources, source = sys.modules["cupy"], [], "// It has no kernel."
    cupy.ndarray, cupy.RawModule = OnDevice, lambda code, options: sources.append(code)
    Gpu().compile(source)
    Gpu().compile(source)
    assert sources == [source]


def test_only_what_rmms_pool_may_grow_into_counts_as_free(card, monkeypatch):
    assert Gpu().free_memory() == 605
    tracker = Space(upstream_mr=Space(pool_size=lambda: 400), get_allocated_bytes=lambda: 150)
    rmm = Space(mr=Space(get_current_device_resource=lambda: tracker))
    monkeypatch.setitem(sys.modules, "rmm", rmm)
    assert Gpu().free_memory() == 900 - 150
    # Another program has taken nearly all the rest.
    card.mem_info = 20, 1000
    assert Gpu().free_memory() == 400 - 150
