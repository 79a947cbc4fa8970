"""Whether each GPU path agrees with the CPU here, found once for each machine and version.

Checks run in a process of their own: a faulty kernel spoils its process's CUDA context for good,
and a parent that has yet to start workers must not open one.
"""

import hashlib
import json
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from graphmill.engines.cache import cache_folder
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import memory

# Starts each result, because libraries write to standard output too.
MARK = "graphmill check: "
_SECONDS = 900
_TIMED_OUT = f"it did not end in {_SECONDS} s"


def failure(path: str) -> str | None:
    """How the path failed its check, or None. It is checked only if it has not been yet."""
    with suppress(OSError, ValueError, KeyError, RuntimeError):
        kept: str | None = json.loads(_file(path).read_text())["failure"]
        return kept
    return check([path])[path]


def check(paths: Sequence[str]) -> dict[str, str | None]:
    """Check these now, and remember the outcome."""
    found: dict[str, str | None] = {}
    while waiting := [path for path in paths if path not in found]:
        found |= _until_one_fails(waiting)
    for path, problem in found.items():
        # A GPU that was busy says nothing about the path.
        if problem != _TIMED_OUT and not memory.is_out_of_memory(Exception(problem)):
            _keep(path, problem)
    return found


def _until_one_fails(paths: Sequence[str]) -> dict[str, str | None]:
    command = [sys.executable, "-P", "-m", "graphmill.tasks.cluster.gpu.checks", *paths]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_SECONDS)
        last = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
        output, ending = done.stdout, f"its process ended with status {done.returncode}. {last}"
    except subprocess.TimeoutExpired as late:
        output, ending = late.stdout or b"", _TIMED_OUT
    lines = (line.partition(MARK)[2] for line in output.decode(errors="replace").splitlines())
    found = dict(json.loads(line) for line in lines if line)
    if len(found) < len(paths) and not any(found.values()):
        found[paths[len(found)]] = ending.strip()
    return found


def _file(path: str) -> Path:
    machine = [platform.node(), devices.installed_gpus(), devices.emulated(), devices.versions()]
    digest = hashlib.sha256(json.dumps(machine).encode()).hexdigest()[:16]
    return cache_folder() / "checks" / digest / f"{path}.json"


def _keep(path: str, problem: str | None) -> None:
    # With no home, or a read-only one, the check is made on every run.
    with suppress(OSError, RuntimeError):
        file = _file(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_text(json.dumps({"failure": problem}))
        unfinished.replace(file)
