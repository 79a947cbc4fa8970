"""The checks behind `--device auto` pass in the emulator, and fail when its counts are spoiled."""

import pytest

from graphmill.engines.cuda import Emulator
from graphmill.tasks.cluster.gpu import checks
from graphmill.tasks.stages.mine import gpu_checks
from tests.engines.cuda.support import open_target
from tests.engines.mining.launches import record_launches

PATHS = ["mine arrows", "mine bitmaps", "mine divided"]


def use(target, monkeypatch):
    device = open_target(target)
    monkeypatch.setattr(gpu_checks, "open_device", lambda: device)
    return record_launches(device, monkeypatch)


@pytest.mark.parametrize("path", PATHS)
def test_a_check_passes_and_notices_a_wrong_count(path, monkeypatch):
    launches = use("forward", monkeypatch)
    checks.run(path)
    if path == "mine bitmaps":
        kinds = {(each.block, bool(each.shared_bytes)) for each in launches}
        assert kinds == {(32, True), (128, True), (256, True), (128, False)}
    download = Emulator.download
    monkeypatch.setattr(Emulator, "download", lambda *given: 13 * download(*given))
    with pytest.raises(checks.Mismatch):
        checks.run(path)


@pytest.mark.parametrize("target", ["reverse", "races", "sanitized"])
@pytest.mark.parametrize(
    "path",
    # The engine's tests check the bitmaps, on narrower neighbourhoods.
    ["mine arrows", pytest.param("mine bitmaps", marks=pytest.mark.exhaustive), "mine divided"],
)
def test_its_kernels_neither_race_nor_stray(path, target, monkeypatch):
    launches = use(target, monkeypatch)
    checks.run(path)
    assert launches
