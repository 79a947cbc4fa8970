"""The ratios that benchmarks find, on their way from each one's process to the closing table."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Timing

# Names the file that collects them. A benchmark that runs alone has none.
VARIABLE = "GRAPHMILL_BENCH_RATIOS"


class Ratio(NamedTuple):
    """The rival's measured time over ours. It is a lower bound if the rival was stopped."""

    case: str
    rival: str
    value: float
    stopped: bool = False

    def __str__(self) -> str:
        return f"{'>' * self.stopped}{self.value:,.2f}"

    @property
    def lost(self) -> bool:
        return self.value < 1 and not self.stopped


def record(case: str, rival: str, theirs: Timing, ours: float) -> None:
    if path := os.environ.get(VARIABLE):
        with open(path, "a") as file:
            print(json.dumps(Ratio(case, rival, theirs.seconds / ours, theirs.stopped)), file=file)


def recorded(path: Path) -> list[Ratio]:
    lines = path.read_text().splitlines() if path.exists() else []
    return [Ratio(*json.loads(line)) for line in lines]
