"""Arguments, memory, the build cache and the choice of device."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from graphmill.engines.cuda import CompileError, Emulator, KernelFault, open_device
from graphmill.engines.cuda.signature import Signatures
from graphmill.engines.errors import Refusal
from tests.engines.cuda.support import each_device, open_target
from tests.support.platforms import needs_emulator

SOURCE = """
using u32 = unsigned int;
typedef u32 vertex;
constexpr int BLOCK = 64;
// extern "C" __global__ void commented_out(int a)
extern "C" __global__ void __launch_bounds__(BLOCK, 2)
echo(double* __restrict__ out, const vertex* optional, signed char a, vertex b, /* c, */
     long long c, float d, double e, bool f) {
  out[0] = optional ? *optional : -1.0;
  out[1] = a, out[2] = b, out[3] = c, out[4] = d, out[5] = e, out[6] = f;
}
"""
SCALARS = (-3, 2**32 - 1, np.int32(-7), 0.5, 3, True)


@each_device
def test_numbers_arrive_as_their_declared_types(target):
    device = open_target(target)
    module, out = device.compile(SOURCE), device.zeros(7, np.float64)
    module.launch("echo", 0, 1, out, None, *SCALARS)
    assert not device.download(out).any()
    module.launch("echo", 1, 1, out, None, *SCALARS)
    assert list(device.download(out)) == [-1, *SCALARS]
    module.launch("echo", 1, 1, out, device.upload(np.arange(9, dtype=np.uint32))[4:], *SCALARS)
    assert device.download(out[:1]) == [4]


@pytest.mark.parametrize(
    ("position", "value", "error", "words"),
    [
        (0, np.zeros(7), TypeError, "`out` takes an array on this device, not ndarray"),
        (1, np.int32, TypeError, "`optional` takes an array of uint32, not of int32"),
        (1, 0, TypeError, "`optional` takes an array"),
        (3, -1, OverflowError, "`b` takes uint32, which cannot hold -1"),
        (3, np.int64(2**32), OverflowError, "cannot hold 4294967296"),
        (4, 1.0, TypeError, "`c` takes int64, not float"),
        (5, None, TypeError, "`d` takes float32, not NoneType"),
        (7, 2, OverflowError, "`f` takes bool"),
    ],
)
@needs_emulator
def test_an_argument_that_would_corrupt_a_launch_is_refused(position, value, error, words):
    device = Emulator()
    args = [device.zeros(7, np.float64), None, *SCALARS]
    args[position] = device.zeros(1, value) if value is np.int32 else value
    with pytest.raises(error, match=words):
        device.compile(SOURCE).launch("echo", 1, 1, *args)


@needs_emulator
def test_a_launch_that_a_gpu_would_refuse_is_refused():
    device = Emulator()
    module, args = device.compile(SOURCE), (device.zeros(7, np.float64), None, *SCALARS)
    with pytest.raises(TypeError, match="takes 8 arguments, not 7"):
        module.launch("echo", 1, 1, *args[:-1])
    with pytest.raises(ValueError, match="no kernel 'commented_out', only echo"):
        module.launch("commented_out", 1, 1, 0)
    with pytest.raises(ValueError, match="2048 threads a block"):
        module.launch("echo", 1, 2048, *args)
    with pytest.raises(ValueError, match="shared memory"):
        module.launch("echo", 1, 1, *args, shared_bytes=1 << 20)
    with pytest.raises(KernelFault, match="__launch_bounds__"):
        module.launch("echo", 1, 128, *args)


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void mangled(int a) {}",
        'extern "C" __global__ void k(long a) {}',
        'extern "C" __global__ void k(int** a) {}',
        'extern "C" __global__ void k(int a[]) {}',
    ],
)
def test_a_signature_that_cannot_be_checked_is_refused(source):
    with pytest.raises(CompileError):
        Signatures(source)


def test_memory_is_finite_and_comes_back():
    device = Emulator(memory=1000)
    view = device.empty(100, np.float64)[:2]
    assert np.isnan(device.download(view)).all()
    assert device.free_memory() == 200
    with pytest.raises(MemoryError, match="400 bytes: 200 free"):
        device.zeros((10, 10), np.int32)
    del view
    assert device.free_memory() == 1000


def test_the_host_cannot_touch_device_memory():
    device, host = Emulator(), np.arange(4)
    array = device.upload(host)
    host[:] = 0
    device.download(array)[:] = 0
    assert list(device.download(array)) == [0, 1, 2, 3]
    with pytest.raises(TypeError, match="download"):
        array[0]


@needs_emulator
def test_a_source_is_built_once(tmp_path, monkeypatch):
    monkeypatch.delenv("GRAPHMILL_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def builds_after(source, lane_order="forward"):
        assert Emulator(lane_order).compile(source) is Emulator(lane_order).compile(source)
        return {(file, file.stat().st_ino) for file in tmp_path.glob("graphmill/emulator/kernel-*")}

    first = builds_after(SOURCE)
    assert len(first) == 1
    assert builds_after(SOURCE, "reverse") == first
    assert len(builds_after(SOURCE.replace("64", "32"))) == 2


def test_the_environment_chooses_the_emulator(monkeypatch):
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulator")
    assert open_device().name == "emulator"
    monkeypatch.setenv("GRAPHMILL_CUDA", "emulate")
    with pytest.raises(Refusal, match="GRAPHMILL_CUDA is 'emulate'"):
        open_device()


@pytest.mark.skipif(importlib.util.find_spec("cupy") is not None, reason="CuPy is installed")
def test_without_cupy_the_gpu_is_refused(monkeypatch):
    monkeypatch.delenv("GRAPHMILL_CUDA", raising=False)
    with pytest.raises(Refusal, match="needs CuPy"):
        open_device()


def test_importing_loads_no_cuda_library():
    script = (
        "import sys; sys.modules['cupy'] = sys.modules['cuda'] = None;import graphmill.engines.cuda"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
