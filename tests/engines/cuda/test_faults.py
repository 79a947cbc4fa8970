"""Faults planted in kernels, each of which the emulator must show."""

import numpy as np
import pytest

from graphmill.engines.cuda import CompileError, Emulator, KernelFault
from graphmill.engines.cuda.emulator import LANE_ORDERS
from tests.support.platforms import needs_emulator

pytestmark = needs_emulator

DEADLOCKS = {
    "half_ballot": ("if (t < 16) *out = __ballot_sync(~0u, 1);", "lane 16, which has returned"),
    "two_ballots": (
        "if (t % 2) *out = __ballot_sync(~0u, 1);\n else *out = __ballot_sync(~0u, 0);",
        "divergent collective",
    ),
    "own_lane": ("*out = __shfl_sync(0xffff, t, 0);", "leaves out the lane that calls"),
    "absent_source": ("if (t < 16) *out = __shfl_down_sync(0xffff, t, 1);", "reads lane 16"),
    "two_masks": ("__syncwarp(t % 32 == 0 ? 3 : ~0u);", "waits with another mask"),
    "crossed": ("if (t % 2) __syncwarp(); __syncthreads();", "waits at __syncthreads"),
    "early_return": ("if (t >= 32) return; __syncthreads();", "thread 32 has returned"),
    "two_barriers": ("if (t < 32) __syncthreads();\n else __syncthreads();", "waits at another"),
    "trap": ("if (t == 7) __trap();", "block 0, thread 7: __trap"),
    "past_dynamic": ("extern __shared__ int s[]; s[t + 1] = 0;", "dynamic shared memory"),
}
WILD_ACCESSES = {
    "past_global": ("out[t] = out[t + 1];", "heap-buffer-overflow"),
    "before_global": ("out[t] = out[t - 1];", "heap-buffer-overflow"),
    "past_static": ("__shared__ int s[64]; out[t] = s[t + 1];", "out of bounds|global-buffer"),
    "read_dynamic": ("extern __shared__ int s[]; out[t] = s[t + 1];", "use-after-poison"),
    "misaligned": ("*(long long*)(out + 1) = t;", "misaligned"),
}
WRONG_ANSWERS = {
    "no_barrier": "__shared__ int s; if (t == 0) s = 5; out[t] = s;",
    "no_syncwarp": "__shared__ int s[2]; if (t % 32 == 31) s[t / 32] = 5; out[t] = s[t / 32];",
    "stale_shared": "__shared__ int s; if (!t && !blockIdx.x) s = 5; __syncthreads(); out[t] = s;",
}
RACES = {
    "no_atomic": ("*out += 1;", "global memory: .* by block 0, thread 0; .* thread 1"),
    "two_blocks": ("out[t] = 1;", "write at .* by block 0, thread 0; write at .* by block 1"),
    "read_of_atomic": ("if (!t) atomicAdd(out, 1); else out[t] = *out;", "atomic at .*; read at"),
    "shuffle_as_fence": (
        "__shared__ int s[64]; s[t] = t; __shfl_sync(~0u, t, 0); atomicAdd(out, s[t ^ 1]);",
        "shared memory",
    ),
    "other_warp": (
        "extern __shared__ int s[]; s[t] = t; __syncwarp(); atomicAdd(out, s[t ^ 32]);",
        "shared memory",
    ),
}
NO_RACE = (
    "__shared__ int s[64]; s[t] = 1; __syncwarp(); int a = s[t ^ 1]; __syncthreads();"
    "s[t ^ 32] = 2; if (*(volatile int*)out >= 0) atomicAdd(out, a);"
)


def source(bodies):
    return "\n".join(
        f'extern "C" __global__ void {name}(int* out) {{ int t = threadIdx.x; {body} }}'
        for name, body in bodies.items()
    )


SOURCE = source(
    {name: body for name, (body, _) in (DEADLOCKS | WILD_ACCESSES | RACES).items()}
    | WRONG_ANSWERS
    | {"no_race": NO_RACE}
)


def run(device, name, grid=1, block=64):
    out = device.zeros(64, np.int32)
    device.compile(SOURCE).launch(name, grid, block, out, shared_bytes=256)
    return device.download(out)


@pytest.mark.parametrize("order", LANE_ORDERS)
@pytest.mark.parametrize("name", DEADLOCKS)
def test_bad_synchronisation_is_named(name, order):
    with pytest.raises(KernelFault, match=f"{name}: .*{DEADLOCKS[name][1]}"):
        run(Emulator(order), name)


def test_a_fault_names_its_line_and_leaves_the_device_usable():
    device = Emulator()
    with pytest.raises(KernelFault, match=r"line 1, block 0, thread 0: .* lane 8, which does not"):
        run(device, "half_ballot", block=8)
    assert (run(device, "no_barrier") == 5).all()


@pytest.mark.parametrize(("name", "lucky"), [("no_barrier", "forward"), ("no_syncwarp", "reverse")])
def test_a_missing_barrier_shows_in_one_lane_order(name, lucky):
    right = [order for order in LANE_ORDERS if (run(Emulator(order), name) == 5).all()]
    assert right == [lucky]


def test_shared_memory_does_not_outlive_its_block():
    assert (run(Emulator(), "stale_shared", grid=1) == 5).all()
    assert (run(Emulator(), "stale_shared", grid=2) != 5).all()


@pytest.mark.parametrize("name", WILD_ACCESSES)
def test_the_sanitizer_finds_wild_accesses(name):
    with pytest.raises(KernelFault, match=WILD_ACCESSES[name][1]) as fault:
        run(Emulator(check="addresses"), name)
    assert "kernel.cu:" in str(fault.value)


def test_the_sanitizer_still_reports_deadlocks():
    with pytest.raises(KernelFault, match="has returned"):
        run(Emulator(check="addresses"), "half_ballot")


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_found(name):
    line = 1 + SOURCE[: SOURCE.index(name)].count("\n")
    with pytest.raises(KernelFault, match=f"race on .*{RACES[name][1]}") as fault:
        run(Emulator(check="races"), name, grid=2)
    assert str(fault.value).count(f"at line {line} ") == 2


def test_ordered_accesses_are_no_race():
    assert run(Emulator(check="races"), "no_race", grid=2)[0] == 128


def test_shared_memory_may_be_declared_outside_a_function():
    device, body = Emulator(), "if (!blockIdx.x) s = 5; out[blockIdx.x] = s;"
    out = device.zeros(2, np.int32)
    device.compile("__shared__ int s;" + source({"k": body})).launch("k", 2, 1, out)
    assert list(device.download(out)) == [5, -1]


def test_a_compile_error_names_its_line():
    with pytest.raises(CompileError, match=r"kernel\.cu:3:.*undeclared"):
        Emulator().compile("/* one\ntwo */\n" + source({"k": "*out = undeclared;"}))
