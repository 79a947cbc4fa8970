"""CUDA's built-in functions against NumPy. On a GPU, these hold the emulator to the hardware."""

import numpy as np
import pytest

from graphmill.engines.cuda import Emulator
from tests.engines.cuda.support import assert_compiles_without_spills, each_device, open_target
from tests.support.platforms import needs_emulator

SOURCE = """
typedef unsigned long long u64;
constexpr unsigned ALL = 0xffffffffu;

extern "C" __global__ void collectives(const int* __restrict__ in, long long* out) {
  int v = in[threadIdx.x], lane = threadIdx.x % 32;
  long long* row = out + threadIdx.x * 18;
  *row++ = __shfl_sync(ALL, v, 37);
  *row++ = __shfl_sync(ALL, v, 3, 8);
  *row++ = __shfl_up_sync(ALL, v, 3);
  *row++ = __shfl_down_sync(ALL, v, 3, 16);
  *row++ = __shfl_xor_sync(ALL, v, 5);
  *row++ = __shfl_xor_sync(ALL, v, 16, 16);
  *row++ = __shfl_xor_sync(ALL, v * 1e10, 1);
  *row++ = __ballot_sync(ALL, v > 0);
  *row++ = __any_sync(ALL, v > 8) + 2 * __all_sync(ALL, v > -9);
  *row++ = __match_any_sync(ALL, v);
  *row++ = __reduce_add_sync(ALL, v);
  *row++ = __reduce_min_sync(ALL, v);
  *row++ = __reduce_max_sync(ALL, unsigned(v));
  *row++ = __reduce_xor_sync(ALL, unsigned(v));
  if (lane % 2) *row++ = __reduce_add_sync(0xaaaaaaaa, v);
  else *row++ = __reduce_max_sync(0x55555555, v);
  *row++ = __syncthreads_count(v > 0);
  *row++ = __syncthreads_or(v > 8) + 2 * __syncthreads_and(v > 0);
  *row++ = __popc(v) + 100 * __ffs(v) + 10000 * __clz(v);
}

extern "C" __global__ void atomics(const int* in, int* ints, u64* wide, double* real) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, v = in[i];
  atomicAdd(ints, v);
  atomicMin(ints + 1, v);
  atomicMax(ints + 2, v);
  atomicXor(ints + 3, v);
  if (atomicCAS(ints + 4, 0, i + 1) == 0) atomicSub(ints + 5, 1);
  atomicAdd(wide, 1ull << 40);
  atomicAdd(real, v / 4.0);
}

extern "C" __global__ void mirror(const int* in, int* out, float scale) {
  __shared__ int first[64], count;
  extern __shared__ int second[];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  if (t == 0) count = blockDim.x;
  first[t] = in[i];
  __syncthreads();
  second[t] = first[count - 1 - t];
  __syncwarp();
  out[i] = second[t ^ 1] * scale;
}
"""
VALUES = np.random.default_rng(0).integers(-9, 10, 192, dtype=np.int32)


def expected_collectives(block, thread):
    warp, lane = block[thread // 32 * 32 :][:32].astype(np.int64), thread % 32
    value, word = int(warp[lane]), int(warp[lane]) % 2**32
    return [
        warp[5],
        warp[lane // 8 * 8 + 3],
        warp[lane - 3 if lane >= 3 else lane],
        warp[lane + 3 if lane % 16 < 13 else lane],
        warp[lane ^ 5],
        warp[lane % 16],
        warp[lane ^ 1] * 10**10,
        sum(1 << other for other in range(32) if warp[other] > 0),
        (warp > 8).any() + 2 * (warp > -9).all(),
        sum(1 << other for other in range(32) if warp[other] == value),
        warp.sum(),
        warp.min(),
        (warp % 2**32).max(),
        np.bitwise_xor.reduce(warp % 2**32),
        warp[1::2].sum() if lane % 2 else warp[::2].max(),
        (block > 0).sum(),
        (block > 8).any() + 2 * (block > 0).all(),
        word.bit_count() + 100 * (word & -word).bit_length() + 10000 * (32 - word.bit_length()),
    ]


def check_collectives(device):
    out = device.empty((96, 18), np.int64)
    device.compile(SOURCE).launch("collectives", 1, 96, device.upload(VALUES), out)
    expected = [expected_collectives(VALUES[:96], thread) for thread in range(96)]
    np.testing.assert_array_equal(device.download(out), expected)


def check_shared_memory(device):
    # Input and output are two views of one allocation.
    both = device.upload(np.r_[VALUES, VALUES])
    device.compile(SOURCE).launch("mirror", 3, 64, both[:192], both[192:], 2.0, shared_bytes=256)
    expected = 2 * VALUES.reshape(3, 64)[:, ::-1][:, np.arange(64) ^ 1]
    np.testing.assert_array_equal(device.download(both), np.r_[VALUES, expected.ravel()])


@each_device
def test_collectives(target):
    check_collectives(open_target(target))


@each_device
def test_static_and_dynamic_shared_memory(target):
    check_shared_memory(open_target(target))


@each_device
def test_atomics(target):
    device = open_target(target)
    results = device.zeros(6, np.int32), device.zeros(1, np.uint64), device.zeros(1, np.float64)
    device.compile(SOURCE).launch("atomics", 4, 48, device.upload(VALUES), *results)
    ints, wide, real = map(device.download, results)
    assert list(ints[:4]) == [VALUES.sum(), -9, 9, np.bitwise_xor.reduce(VALUES)]
    assert ints[5] == -1
    assert (wide[0], real[0]) == (192 << 40, VALUES.sum() / 4)


@pytest.mark.parametrize(
    "mode", [{"portable": True}, {"check": "addresses"}, {"check": "races"}], ids=str
)
@needs_emulator
def test_other_modes_give_the_same_answers(mode):
    device = Emulator(**mode)
    check_collectives(device)
    check_shared_memory(device)


def test_the_source_is_real_cuda():
    assert_compiles_without_spills(SOURCE)
