"""Runs the checks of GPU paths, and caches their results by machine and package versions.

Checks run in a process of their own: a faulty kernel permanently corrupts its CUDA context,
and a parent that has yet to start workers must not open one.
"""

import hashlib
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from graphmill.engines.cache import cache_folder
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import memory

# Starts each result, because libraries write to standard output too.
RESULT_PREFIX = "graphmill check: "
_TIMEOUT_SECONDS = 900
_TIMED_OUT = f"it did not end in {_TIMEOUT_SECONDS} s"
# These say nothing about the path. In exclusive-process mode, a GPU in use is "unavailable".
_TRANSIENT = re.compile(
    f"{_TIMED_OUT}|ended with status -(9|15)\\."
    "|busy or unavailable|cudaErrorDevicesUnavailable|CUDA_ERROR_DEVICE_UNAVAILABLE"
    "|cudaErrorSystemNotReady|CUDA_ERROR_SYSTEM_NOT_READY"
)


def failure(path: str) -> str | None:
    """How the path failed its check, or None. It is checked only if it has not been yet."""
    with suppress(OSError, ValueError, KeyError, RuntimeError):
        saved: str | None = json.loads(_file(path).read_text())["failure"]
        return saved
    return check([path])[path]


def check(paths: Sequence[str]) -> dict[str, str | None]:
    """Check these now, and remember the outcome."""
    failures: dict[str, str | None] = {}
    while waiting := [path for path in paths if path not in failures]:
        failures |= _run_until_failure(waiting)
    for path, problem in failures.items():
        if problem is None or not _is_transient(problem):
            _save(path, problem)
    return failures


def _is_transient(problem: str) -> bool:
    return bool(_TRANSIENT.search(problem)) or memory.is_out_of_memory(Exception(problem))


def _run_until_failure(paths: Sequence[str]) -> dict[str, str | None]:
    command = [sys.executable, "-P", "-m", "graphmill.tasks.cluster.gpu.checks", *paths]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS)
        last = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
        output, reason = done.stdout, f"its process ended with status {done.returncode}. {last}"
    except subprocess.TimeoutExpired as timeout:
        output, reason = timeout.stdout or b"", _TIMED_OUT
    lines = (
        line.partition(RESULT_PREFIX)[2] for line in output.decode(errors="replace").splitlines()
    )
    failures = dict(json.loads(line) for line in lines if line)
    if len(failures) < len(paths) and not any(failures.values()):
        failures[paths[len(failures)]] = reason.strip()
    return failures


def _file(path: str) -> Path:
    machine = [platform.node(), devices.installed_gpus(), devices.emulated(), devices.versions()]
    digest = hashlib.sha256(json.dumps(machine).encode()).hexdigest()[:16]
    return cache_folder() / "checks" / digest / f"{path}.json"


def _save(path: str, problem: str | None) -> None:
    # With no home, or a read-only one, the check is made on every run.
    with suppress(OSError, RuntimeError):
        file = _file(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_suffix(f".{os.getpid()}")
        temporary.write_text(json.dumps({"failure": problem}))
        temporary.replace(file)
