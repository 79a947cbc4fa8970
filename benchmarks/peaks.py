"""A whole command's seconds, and the peak memory of each of its processes (Linux only)."""

import itertools
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil


class Sample(NamedTuple):
    """The most bytes that a process had resident between its last sample and this `time.time()`."""

    time: float
    pid: int
    peak: int


@dataclass(frozen=True)
class Watched:
    """`peaks` are resident bytes: the command's, and then its descendants'.

    `commands` has each process's command line, by its id.
    """

    seconds: float
    peaks: list[int]
    output: str
    samples: list[Sample]
    commands: dict[int, str]


def require_linux() -> None:
    if sys.platform != "linux":
        sys.exit("Peak memory is measured only on Linux.")


def peak_of(pid: int) -> int:
    """The most bytes that a process has had resident since its mark was last reset."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def watched(command: Sequence[str]) -> Watched:
    require_linux()
    peaks, commands, samples = dict[int, int](), dict[int, str](), list[Sample]()
    ended = threading.Event()

    def watch(root: psutil.Process) -> None:
        # Not getrusage: a child's maximum starts at what its parent held, and misses the workers.
        family = [root]
        for tick in itertools.count():
            with suppress(psutil.Error):
                if tick % 25 == 0:
                    family = [root, *root.children(recursive=True)]
                    commands.update(
                        {m.pid: " ".join(words) for m in family if (words := m.cmdline())}
                    )
            for member in family:
                with suppress(OSError, IndexError):
                    peak = peak_of(member.pid)
                    peaks[member.pid] = max(peak, peaks.get(member.pid, 0))
                    samples.append(Sample(time.time(), member.pid, peak))
                    # This resets the kernel's high-water mark, so no peak falls between samples.
                    Path(f"/proc/{member.pid}/clear_refs").write_text("5")
            if ended.wait(0.02):
                return

    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        watcher = threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True)
        watcher.start()
        output, errors = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    watcher.join()
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}:\n{errors[-2000:]}")
    return Watched(seconds, list(peaks.values()), output, samples, commands)
