"""An iteration over all ranges, whose state is a value for each vertex, with checkpoints."""

import json
from collections.abc import Callable
from dataclasses import asdict
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from graphmill.engines.ranges import VertexRanges
from graphmill.storage.outputs import Checkpoints
from graphmill.tasks.data.by_range import Division, RangeArray
from graphmill.tasks.data.edge_grid import Share

R = TypeVar("R")

# Checkpoints are at least this far apart, and take at most this share of the time.
CHECKPOINT_SECONDS = 2.0
SAVING_SHARE = 0.05


class Rounds:
    """Each round writes new files, so a task that Dask runs twice overwrites nothing in use."""

    def __init__(self, division: Division, name: str, dtype: DTypeLike) -> None:
        self._division, self._name, self._dtype = division, name, dtype
        self._checkpoints = division.context.checkpoints
        self._due = perf_counter() + CHECKPOINT_SECONDS
        self.done = 0

    @property
    def values(self) -> RangeArray:
        return self._division.array(f"{self._name}/{self.done}", self._dtype)

    def resume(self) -> dict[str, Any] | None:
        """Go on from an earlier attempt, with any ranges. Returns the `facts` that it saved."""
        if (stored := self._checkpoints.get(self._name)) is None:
            return None
        saved = json.loads(stored)
        self.done, ranges = saved["done"], VertexRanges(**saved["ranges"])
        place = self._checkpoints, self._prefix(ranges)
        if not all(self._division.each(_restore, self.values, *place, ranges)):
            self.done = 0
            return None
        self._division.context.note(f"{self._name}: resuming after {self.done:,} iterations")
        return dict(saved["facts"])

    def step(self, work: Callable[..., R], *shared: Any) -> list[R]:
        """Run `work(share, values before, values after, *shared)` for every range."""
        before = self.values
        self.done += 1
        results = self._division.each(work, before, self.values, *shared)
        before.remove()
        return results

    def save_if_due(self, **facts: Any) -> None:
        if (started := perf_counter()) < self._due:
            return
        ranges, prefix = self._division.ranges, self._prefix(self._division.ranges)
        self._division.each(_save, self.values, self._checkpoints, prefix)
        saved = {"done": self.done, "ranges": asdict(ranges), "facts": facts}
        self._checkpoints.put(self._name, json.dumps(saved).encode())
        for name in self._checkpoints.names():
            if name.startswith(f"{self._name}-") and not name.startswith(prefix):
                self._checkpoints.remove(name)
        self._due = started + max((perf_counter() - started) / SAVING_SHARE, CHECKPOINT_SECONDS)

    def _prefix(self, ranges: VertexRanges) -> str:
        return f"{self._name}-{self.done}-{ranges.width}-"


def _save(share: Share, values: RangeArray, checkpoints: Checkpoints, prefix: str) -> None:
    checkpoints.put(f"{prefix}{share.number}", values.get(share.number).tobytes())


def _restore(
    share: Share, values: RangeArray, checkpoints: Checkpoints, prefix: str, saved: VertexRanges
) -> bool:
    own, pieces = share.vertices, []
    for number in range(own.start // saved.width, (own.stop - 1) // saved.width + 1):
        if (stored := checkpoints.get(f"{prefix}{number}")) is None:
            return False
        first = saved[number].start
        piece = np.frombuffer(stored, values.dtype)[max(own.start - first, 0) : own.stop - first]
        pieces.append(piece.copy())
    values.put(share.number, np.concatenate(pieces))
    return True
