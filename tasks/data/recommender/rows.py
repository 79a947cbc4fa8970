"""An embedding table in the store, as raw float32 rows. It need not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphmill.engines.recommending.embedding import Blocks
from graphmill.engines.recommending.interactions import Floats
from graphmill.storage.files import Location

_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class StoredRows:
    """Row i is in file i modulo the number of files. The rows start at byte `offset` of each."""

    files: tuple[Location, ...]
    count: int
    dim: int
    offset: int = 0

    @property
    def nbytes(self) -> int:
        return 4 * self.count * self.dim

    def blocks(self, size: int = _BLOCK_BYTES) -> Iterator[tuple[int, Floats]]:
        """Each block of about `size` bytes, after the number of its first row."""
        shards, row = len(self.files), 4 * self.dim
        step = max(1, size // (row * shards))
        for first in range(0, self.count, step * shards):
            rows = np.empty((min(step * shards, self.count - first), self.dim), np.float32)
            start = self.offset + first // shards * row
            for shard, file in enumerate(self.files):
                own = rows[shard::shards]
                own[:] = np.frombuffer(file.read(start, start + own.nbytes), "<f4").reshape(
                    own.shape
                )
            yield first, rows

    def passes(self, room: int) -> Blocks:
        """Read once if the table takes at most half the room, and otherwise on every pass."""
        if self.fits(room):
            rows = np.empty((self.count, self.dim), np.float32)
            for first, block in self.blocks():
                rows[first : first + len(block)] = block
            return lambda: [(0, rows)]
        return lambda: self.blocks(min(_BLOCK_BYTES, room // 8))

    def fits(self, room: int) -> bool:
        return self.nbytes <= room // 2
