"""The sizes of this machine's caches."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


@dataclass(frozen=True)
class CacheSizes:
    """Bytes in a core's second-level cache, and in the last level. The defaults are cautious."""

    private: int = 256 << 10
    shared: int = 8 << 20


@cache
def machine_caches() -> CacheSizes:
    if sys.platform == "darwin":
        return _from_levels(_sysctl_levels())
    else:  # noqa: RET505 (mypy skips the other platform's branch only in this form)
        return read_caches(Path("/sys/devices/system/cpu/cpu0/cache"))


def read_caches(folder: Path) -> CacheSizes:
    """From one processor's `cache` folder in Linux's sysfs."""
    levels = {}
    for index in folder.glob("index*"):
        try:
            size = (index / "size").read_text().strip()
            level = int((index / "level").read_text())
            levels[level] = int(size.rstrip("KMG")) * _UNITS.get(size[-1:], 1)
        except (OSError, ValueError):
            continue  # Some virtual machines list a cache and give no size.
    return _from_levels(levels)


def _sysctl_levels() -> dict[int, int]:
    levels = {}
    for level in (2, 3):
        command = ["/usr/sbin/sysctl", "-n", f"hw.l{level}cachesize"]
        answer = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        if answer.strip().isdigit():
            levels[level] = int(answer)
    return levels


def _from_levels(levels: dict[int, int]) -> CacheSizes:
    sizes = [size for level, size in sorted(levels.items()) if level >= 2 and size]
    return CacheSizes(sizes[0], sizes[-1]) if sizes else CacheSizes()
