"""Rows kept in two tiers of memory: hot rows on the device, cold rows in larger memory."""

import mmap
import os
import tempfile
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.records import TierCounts

Slots = NDArray[np.int64]

# The most of the slow tier that is mapped at once, apart from a margin, or staged for a GPU.
_WINDOW_BYTES = 32 << 20


class TieredRows:
    """The slow tier is host memory beside a GPU, and a memory-mapped file on the CPU."""

    def __init__(
        self, hot: NDArray[np.bool_], width: int, device: torch.device, folder: str | None = None
    ) -> None:
        self._hot, self._width, self._device = hot, width, device
        self._index_in_tier = np.where(hot, np.cumsum(hot), np.cumsum(~hot)) - 1
        self.fast = torch.empty(int(hot.sum()), width, device=device)
        cold = len(hot) - len(self.fast)
        self._map: mmap.mmap | None = None
        if cold and device.type == "cpu":
            self._map = _mapped_file(cold * width * 4, folder)
            self._slow = torch.frombuffer(self._map, dtype=torch.float32).view(cold, width)
        else:
            self._slow = torch.empty(cold, width)

    def read(self, slots: Slots, counts: TierCounts | None = None) -> Tensor:
        hot, fast, slow = self._split(slots)
        if counts:
            counts.hits += len(fast)
            counts.misses += len(slow)
            counts.slow_bytes += len(slow) * self._width * 4
        if not len(slow):
            return self.fast.index_select(0, fast)
        rows = self.fast.new_empty(len(slots), self._width)
        rows.index_copy_(0, self._on_device(np.flatnonzero(hot)), self.fast.index_select(0, fast))
        for places, indices in self._windows(np.flatnonzero(~hot), slow):
            staged = torch.index_select(self._slow, 0, indices, out=self._staging(len(indices)))
            rows.index_copy_(0, places, staged.to(self._device))
        return rows

    def write(self, slots: Slots, rows: Tensor, counts: TierCounts | None = None) -> None:
        rows = rows.to(self._device)
        hot, fast, slow = self._split(slots)
        if counts:
            counts.slow_bytes += len(slow) * self._width * 4
        if not len(slow):
            self.fast.index_copy_(0, fast, rows)
            return
        self.fast.index_copy_(0, fast, rows.index_select(0, self._on_device(np.flatnonzero(hot))))
        for places, indices in self._windows(np.flatnonzero(~hot), slow):
            staged = rows.index_select(0, places)
            if self._device.type == "cuda":
                staged = self._staging(len(staged)).copy_(staged)
            self._slow.index_copy_(0, indices, staged)

    def _staging(self, count: int) -> Tensor:
        """Only this is pinned, since PyTorch rounds pinned memory up and never frees it."""
        return torch.empty(count, self._width, pin_memory=self._device.type == "cuda")

    def _split(self, slots: Slots) -> tuple[NDArray[np.bool_], Tensor, Slots]:
        hot, index = self._hot[slots], self._index_in_tier[slots]
        return hot, self._on_device(index[hot]), index[~hot]

    def _on_device(self, indices: Slots) -> Tensor:
        return torch.from_numpy(indices).to(self._device)

    def _windows(self, places: Slots, indices: Slots) -> Iterator[tuple[Tensor, Tensor]]:
        """Both arrays, a window of the slow tier at a time. Each is released after its turn."""
        order = np.argsort(indices, kind="stable")
        places, indices = places[order], indices[order]
        # A file's window is a range of its rows, and the host's is any rows of that size.
        position = indices if self._map else np.arange(len(indices))
        ends = np.flatnonzero(np.diff(position // max(_WINDOW_BYTES // (self._width * 4), 1))) + 1
        for start, stop in pairwise([0, *ends, len(indices)]):
            yield self._on_device(places[start:stop]), torch.from_numpy(indices[start:stop])
            self._release(indices[start:stop])

    def _release(self, indices: Slots) -> None:
        """Unmap the pages just used, or resident memory would grow to the file's size."""
        if self._map and len(self._map) > _WINDOW_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            # A page fault also maps the pages around it, up to a huge page.
            margin, row = 2 << 20, self._width * 4
            start = max(0, int(indices[0]) * row // margin - 1) * margin
            end = (int(indices[-1]) + 1) * row + margin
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
