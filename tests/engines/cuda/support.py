"""Helpers for the tests of any CUDA kernel."""

import pytest

from graphmill.engines.cuda import Emulator
from graphmill.engines.cuda.emulator import LANE_ORDERS
from graphmill.engines.cuda.gpu import Gpu
from graphmill.engines.cuda.signature import Signatures
from graphmill.engines.errors import Refusal
from tests.engines.cuda import nvrtc
from tests.support.platforms import HAS_EMULATOR, HAS_NVRTC, NO_EMULATOR, NO_NVRTC

CHECKS = {"sanitized": "addresses", "races": "races"}
each_device = pytest.mark.parametrize(
    "target", [*LANE_ORDERS, pytest.param("gpu", marks=pytest.mark.gpu)]
)


def open_target(target, **emulator_options):
    """The device that `each_device` names, "sanitized" or "races". Skips where it is lacking."""
    if target != "gpu" and not HAS_EMULATOR:
        pytest.skip(NO_EMULATOR)
    if target in CHECKS:
        return Emulator(check=CHECKS[target], **emulator_options)
    if target != "gpu":
        return Emulator(target, **emulator_options)
    try:
        return Gpu()
    except Refusal as reason:
        pytest.skip(str(reason))


def assert_compiles_without_spills(source):
    if not HAS_NVRTC:
        pytest.skip(NO_NVRTC)
    for architecture in nvrtc.ARCHITECTURES:
        kernels = nvrtc.resources(source, architecture)
        assert set(kernels) == set(Signatures(source))
        spilling = {name: used for name, used in kernels.items() if used.spill_bytes}
        assert not spilling, f"registers spill on {architecture}: {spilling}"
