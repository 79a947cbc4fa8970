"""A reason in words. It imports no array library, so that `inspect` starts quickly."""

import math

from graphmill.tasks.runtime.findings import cell_text


def reason_in_words(description: str, value: float | None, typical: float | None) -> str:
    # A value at the median can raise a score too, and saying it twice would only puzzle.
    same = _number(typical) in ("none", _number(value))
    return f"{description}: {_number(value)}{'' if same else f', typically {_number(typical)}'}"


def _number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "none"
    return cell_text(float(value) if abs(value) >= 1000 else float(f"{value:.3g}"))
