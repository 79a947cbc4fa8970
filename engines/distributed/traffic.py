"""The record of what a rank's collectives carried."""

from dataclasses import dataclass
from typing import Literal

Collective = Literal["allreduce", "all-to-all"]


@dataclass
class Traffic:
    """Totals over one rank's calls with the same name."""

    collective: Collective
    calls: int = 0
    buffer_bytes: int = 0
    sent_bytes: int = 0
    """Bytes that left the rank. For allreduce, those that a ring would send."""
