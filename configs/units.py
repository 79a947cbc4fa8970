"""Sizes, rates, times and ranges as people write them."""

import math
import re
from collections.abc import Mapping

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*")
_DECIMAL = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY = {f"{letter}i": 1024.0 ** (power + 1) for power, letter in enumerate("KMGTP")}
_BYTES = {"": 1.0} | {f"{prefix}B": scale for prefix, scale in (_DECIMAL | _BINARY).items()}
_BITS = {
    prefix + bit: scale / 8 for prefix, scale in _DECIMAL.items() for bit in ("bit", "bps", "b")
}
_RATES = _BYTES | _BITS | {f"{unit}/s": scale for unit, scale in (_BYTES | _BITS).items() if unit}
_SECONDS = {"": 1.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_WATTS = {"": 1.0, "W": 1.0, "kW": 1e3}
_FLOPS = {"": 1.0} | {f"{prefix}FLOPS": scale for prefix, scale in _DECIMAL.items()}


def _read(text: object, units: Mapping[str, float], what: str, zero: bool = False) -> float:
    match = _QUANTITY.fullmatch(str(text))
    if not match or match[2] not in units:
        raise ValueError(f"cannot read {str(text)!r} as {what}")
    value = float(match[1]) * units[match[2]]
    if not math.isfinite(value) or value < 0 or (value == 0 and not zero):
        least = "zero or more" if zero else "above zero"
        raise ValueError(f"{str(text)!r} must be finite and {least}, as {what}")
    return value


def size(text: object, zero: bool = False) -> int:
    """Bytes."""
    value = math.ceil(round(_read(text, _BYTES, "a size such as 64MiB, 500GB or 4096", zero), 3))
    if value >= 2**63:
        raise ValueError(f"{str(text)!r} is too large a size")
    return value if zero else max(value, 1)


def rate(text: object) -> float:
    """Bytes a second."""
    return _read(text, _RATES, "a bandwidth such as 100Gbit, 25GB/s or bytes a second")


def duration(text: object) -> float:
    """Seconds."""
    return _read(text, _SECONDS, "a time such as 1us, 2.5ms or seconds", zero=True)


def watts(text: object) -> float:
    return _read(text, _WATTS, "a power such as 200W", zero=True)


def flops(text: object) -> float:
    return _read(text, _FLOPS, "a speed such as 20TFLOPS")


def counts(text: object) -> range:
    """One count, or `LOW..HIGH` with both ends included."""
    match = re.fullmatch(r"\s*(\d+)\s*(?:\.\.\s*(\d+)\s*)?", str(text))
    if not match:
        raise ValueError(f"cannot read {str(text)!r} as a count such as 8 or a range such as 0..20")
    low, high = int(match[1]), int(match[2] or match[1])
    if low > high:
        raise ValueError(f"the range {str(text)!r} is empty: put the smaller count first")
    return range(low, high + 1)


def show_size(count: float) -> str:
    """A size in binary units if it is a whole number of them, else in decimal ones."""
    for prefix, scale in reversed(_BINARY.items()):
        if count % scale == 0 and 0 < count / scale < 1024 and count % 1000:
            return f"{count / scale:.0f} {prefix}B"
    for prefix in "PTGMk":
        if count >= _DECIMAL[prefix]:
            return f"{count / _DECIMAL[prefix]:.4g} {prefix}B"
    return f"{count:.0f} B"


def show_duration(seconds: float) -> str:
    for unit in ("s", "ms", "µs"):
        if seconds >= _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:.4g} {unit}"
    return f"{seconds * 1e9:.4g} ns"
