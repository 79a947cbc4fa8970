"""Rows kept in two tiers of memory: the hot ones on the device, the rest where there is room."""

import mmap
import os
import tempfile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.records import TierCounts

Slots = NDArray[np.int64]


class TieredRows:
    """The slow tier is pinned host memory beside a GPU, and a memory-mapped file on the CPU."""

    def __init__(
        self, hot: NDArray[np.bool_], width: int, device: torch.device, folder: str | None = None
    ) -> None:
        self._hot, self._width, self._device = hot, width, device
        self._place = np.where(hot, np.cumsum(hot), np.cumsum(~hot)) - 1
        self.fast = torch.empty(int(hot.sum()), width, device=device)
        cold = len(hot) - len(self.fast)
        self._map: mmap.mmap | None = None
        if cold and device.type == "cpu":
            self._map = _mapped_file(cold * width * 4, folder)
            self._slow = torch.frombuffer(self._map, dtype=torch.float32).view(cold, width)
        else:
            self._slow = torch.empty(cold, width, pin_memory=device.type == "cuda")

    def read(self, slots: Slots, counts: TierCounts | None = None) -> Tensor:
        hot, fast, slow = self._split(slots)
        if counts:
            counts.hits += len(fast)
            counts.misses += len(slow)
            counts.slow_bytes += len(slow) * self._width * 4
        if not len(slow):
            return self.fast.index_select(0, fast)
        rows = self.fast.new_empty(len(slots), self._width)
        rows[hot] = self.fast.index_select(0, fast)
        rows[~hot] = self._slow.index_select(0, slow).to(self._device)
        self._release(slow)
        return rows

    def write(self, slots: Slots, rows: Tensor, counts: TierCounts | None = None) -> None:
        hot, fast, slow = self._split(slots)
        if counts:
            counts.slow_bytes += len(slow) * self._width * 4
        self.fast.index_copy_(0, fast, rows[hot] if len(slow) else rows)
        if len(slow):
            self._slow.index_copy_(0, slow, rows[~hot].cpu())
            self._release(slow)

    def _split(self, slots: Slots) -> tuple[Tensor, Tensor, Tensor]:
        hot, place = self._hot[slots], self._place[slots]
        return (
            torch.from_numpy(hot).to(self._device),
            torch.from_numpy(place[hot]).to(self._device),
            torch.from_numpy(place[~hot]),
        )

    def _release(self, places: Tensor) -> None:
        """Hand pages back to the system's file cache, or the process would grow to the file."""
        if self._map is not None and hasattr(mmap, "MADV_DONTNEED"):
            # A fault also maps the pages around it, up to a huge page.
            around, row = 2 << 20, self._width * 4
            start = max(0, int(places.min()) * row // around - 1) * around
            end = (int(places.max()) + 1) * row + around
            self._map.madvise(mmap.MADV_DONTNEED, start, end - start)


def _mapped_file(size: int, folder: str | None) -> mmap.mmap:
    """The file has no name, so even a killed process leaves nothing behind."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):
                # A full disk would otherwise show as a bus error in mid-training.
                os.posix_fallocate(file.fileno(), 0, size)
            return mmap.mmap(file.fileno(), size)
    except OSError as error:
        raise Refusal(
            f"cannot keep {size:,} bytes of embeddings in {folder or tempfile.gettempdir()}: "
            f"{error.strerror}; choose another spill_dir"
        ) from None
