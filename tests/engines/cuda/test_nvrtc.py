import pytest

from graphmill.engines.cuda import CompileError
from tests.engines.cuda import nvrtc
from tests.engines.cuda.support import assert_compiles_without_spills
from tests.support.platforms import needs_nvrtc

pytestmark = needs_nvrtc

# Full occupancy leaves a thread 32 registers, and all 48 values stay live across the barrier.
HUNGRY = """
extern "C" __global__ void __launch_bounds__(1024, 2) hungry(volatile float* data) {
  float held[48];
  #pragma unroll
  for (int i = 0; i < 48; i++) held[i] = data[i];
  __syncthreads();
  #pragma unroll
  for (int i = 0; i < 48; i++) data[i] = held[47 - i];
}
extern "C" __global__ void modest(int* data) {
  __shared__ int tile[100];
  tile[threadIdx.x] = *data;
  __syncthreads();
  *data = tile[*data];
}
"""


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
def test_each_kernel_has_its_own_report(architecture):
    kernels = nvrtc.resources(HUNGRY, architecture)
    assert 0 < kernels["modest"].registers < kernels["hungry"].registers <= 32
    assert kernels["hungry"].spill_bytes > 0
    assert (kernels["modest"].spill_bytes, kernels["modest"].shared_bytes) == (0, 400)


def test_the_spill_check_can_fail():
    with pytest.raises(AssertionError, match=r"spill on sm_80.*hungry"):
        assert_compiles_without_spills(HUNGRY)


def test_an_error_carries_the_log():
    with pytest.raises(CompileError, match=r"kernel\.cu\(2\).*undeclared"):
        nvrtc.resources('extern "C" __global__ void k(int* a) {\n *a = undeclared; }', "sm_90")
