"""Each job here would run for days, so a test that ends has shown that it can be stopped."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import graphmill
from tests.support.jobs import write_dense_graph
from tests.support.launcher import wait_for
from tests.support.processes import stopping


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_long_count(tmp_path, cli, signal_number):
    graph, log = write_dense_graph(tmp_path), tmp_path / "log"
    with log.open("w") as sink:
        command = cli.start("mine", graph, "--pattern", "7-cycle", "--workers", 1, stderr=sink)
    try:
        wait_for(lambda: "counting: 0%" in log.read_text(), 120)
        command.send_signal(signal_number)
        assert command.wait(60) == 1
    finally:
        command.kill()
    assert log.read_text().splitlines()[-1].startswith("cancelled")


def test_a_schedulers_workers_stop_counting_too(tmp_path, cli, scheduler):
    from distributed import Client

    def busy():
        return any(client.run(lambda dask_worker: dask_worker.state.executing_count).values())

    graph, log = write_dense_graph(tmp_path), tmp_path / "log"
    with log.open("w") as sink, Client(scheduler, set_as_default=False) as client:
        options = ("--pattern", "7-cycle", "--scheduler", scheduler)
        with stopping(cli.start("mine", graph, *options, stderr=sink)):
            wait_for(lambda: "counting: 0%" in log.read_text() and busy(), 120, every=0.2)
        wait_for(lambda: not busy(), 60, every=0.2)


@contextmanager
def ctrl_c_in_a_kernel():
    """Interrupts this thread as soon as it waits for a mining kernel."""

    def handle(_, frame):
        while frame and frame.f_code.co_name != "on_stoppable_threads":
            frame = frame.f_back
        if frame:
            waited.append(frame)
            # The same frame, many times over, is no short trial run.
            if waited.count(frame) == 20:
                raise KeyboardInterrupt

    waited, earlier = [], signal.signal(signal.SIGPROF, handle)
    signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)


@pytest.mark.parametrize("pattern", ["7-cycle", "7-clique", "30-clique"])
def test_ctrl_c_in_python_stops_the_kernel_and_spoils_nothing(tmp_path, pattern):
    options = {"store": tmp_path / "store", "workers": 1, "quiet": True}
    with ctrl_c_in_a_kernel(), pytest.raises(KeyboardInterrupt):
        graphmill.mine(write_dense_graph(tmp_path), patterns=[pattern], **options)
    (tmp_path / "g.txt").write_text("".join(f"{i} {(i + 1) % 7}\n" for i in range(7)))
    counts = graphmill.mine(tmp_path / "g.txt", patterns=[pattern], **options).metrics["counts"]
    assert counts == {pattern: int(pattern == "7-cycle")}


def test_a_native_call_that_never_returns_cannot_hold_the_process():
    script = """if True:
        import ctypes
        from graphmill.tasks.runtime import interrupts

        interrupts.exit_soon_after_a_signal()
        libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        libc.pthread_mutex_init(mutex, None)
        libc.pthread_mutex_lock(mutex)
        try:
            with interrupts.on_forced_exit(lambda: print("recorded", flush=True)):
                print("ready", flush=True)
                libc.pthread_mutex_lock(mutex)
        except KeyboardInterrupt:
            print("recorded")
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == b"recorded\n"
        finally:
            process.kill()
