"""The cores and memory that this process may use.

A container sees all of its host's cores and memory. Its own share is set in Linux's control
groups (cgroups), and a limit on a group binds every group below it.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")

# The limit, the usage, and the prefix in memory.stat that includes subgroups: cgroup v2, then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def available_cores() -> int:
    """The cores that this process may run on, or its CPU quota, rounded up, if that is less."""
    return min([_visible_cores(), *_cpu_quotas()])


def limit_library_threads() -> None:
    """Keep Arrow's, BLAS's and torch's threads within a CPU quota, which they ignore.

    They read the variable as they load, so call this before importing them.
    """
    if (cores := available_cores()) < _visible_cores():
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def total_memory() -> int:
    """The bytes of the machine's memory, or of the container's limit if that is less."""
    import psutil

    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def available_memory() -> int:
    """The bytes that this process could still use without swapping or being killed."""
    import psutil

    left = (max(0, limit - used) for limit, used in _memory_limits())
    return min([psutil.virtual_memory().available, *left])


def _visible_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _cpu_quotas() -> Iterator[int]:
    for group in _groups("cpu"):
        words = _read(group / "cpu.max").split() or [
            _read(group / "cpu.cfs_quota_us"),
            _read(group / "cpu.cfs_period_us"),
        ]
        # No quota reads "max" in v2 and "-1" in v1.
        if all(word.isdecimal() for word in words):
            quota, period = map(int, words)
            yield math.ceil(quota / period)


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit that binds this process, with the bytes that count against it."""
    for group in _groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = _read(group / limit_file)
            if limit.isdecimal():
                stat = dict(line.split() for line in _read(group / "memory.stat").splitlines())
                # The kernel drops cached files before it kills. Files in tmpfs are on neither list.
                cached = sum(
                    int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive")
                )
                yield int(limit), max(0, int(_read(group / usage_file) or 0) - cached)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of the ancestors that it can see."""
    # Keyed by controller in v1, and by "" in v2.
    memberships = {
        name: Path(path)
        for _, names, path in (
            line.split(":", 2) for line in _read(_PROCESS / "cgroup").splitlines()
        )
        for name in names.split(",")
    }
    for line in _read(_PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        root, mount_point, kind, options = fields[3], Path(fields[4]), fields[-3], fields[-1]
        if kind == "cgroup2":
            own = memberships.get("")
        elif kind == "cgroup" and controller in options.split(","):
            own = memberships.get(controller)
        else:
            continue
        # A container's mount often starts at its own group, which is still named by its full path.
        if own is not None and own.is_relative_to(root):
            below = own.relative_to(root)
            yield from (mount_point / folder for folder in (below, *below.parents))


def _read(path: Path) -> str:
    """A kernel file's text, or nothing where this system lacks the file."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
