import multiprocessing
import signal
import threading

import pytest

from graphmill.engines.threads import in_lockstep, on_threads


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_threads_of_its_own():
    assert on_threads(abs, 3) == [0, 1, 2]
    child = multiprocessing.get_context("fork").Process(target=on_threads, args=(abs, 2))
    child.start()
    child.join(20)
    status = child.exitcode
    child.kill()
    assert status == 0


def test_ctrl_c_leaves_no_thread_waiting_at_a_barrier():
    meeting, passed = threading.Barrier(3, timeout=20), []

    def work(thread):
        meeting.wait()
        if thread == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        meeting.wait()
        passed.append(thread)

    with pytest.raises(KeyboardInterrupt):
        in_lockstep(work, 3)
    assert sorted(passed) == [0, 1, 2]
