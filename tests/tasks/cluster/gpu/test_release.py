"""A GPU's memory is given back when work on it fails."""

import gc
import os
from contextlib import suppress

import pytest
from distributed import Client

from graphmill.engines.cuda import Emulator
from graphmill.engines.stopping import on_stoppable_threads
from graphmill.tasks.cluster.gpu.fallback import on_gpu_if_it_fits
from graphmill.tasks.cluster.gpu.memory import released_after
from graphmill.tasks.cluster.pool import Pool


def test_work_that_ran_out_of_memory_on_a_thread_leaves_the_gpu_empty(monkeypatch):
    gpu = Emulator(memory=1000)
    monkeypatch.setattr("graphmill.engines.cuda.open_device", lambda: gpu)

    def work(device):
        if device:
            model = device.empty(600, "uint8")
            on_stoppable_threads(lambda _: device.empty(len(model), "uint8"))
        return gpu.free_memory()

    gc.disable()
    try:
        assert on_gpu_if_it_fits(work, gpu=True) == (1000, False)
    finally:
        gc.enable()


@pytest.mark.parametrize("fails", [False, True])
def test_every_process_releases_however_the_work_ends(scheduler, tmp_path, fails):
    def release():
        (tmp_path / str(os.getpid())).touch()

    with Client(scheduler, set_as_default=False) as client:
        with suppress(KeyboardInterrupt), released_after(Pool(2, 1, client), release):
            assert not list(tmp_path.iterdir())
            if fails:
                raise KeyboardInterrupt
        processes = {os.getpid(), *client.run(os.getpid).values()}
    assert {int(file.name) for file in tmp_path.iterdir()} == processes
