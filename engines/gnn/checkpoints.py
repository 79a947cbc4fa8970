"""Checkpoints: one NPZ archive per rank and epoch, streamed because it may not fit in memory.

A rank deletes its older file only after every rank has written the newer one, so the ranks always
have an epoch in common. ZIP's checksums detect damage, and a damaged file counts as absent.
"""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator


class CheckpointStore(Protocol):
    """A path in storage that outlives a worker. `replacing` writes a file atomically."""

    def __truediv__(self, name: str) -> "CheckpointStore": ...
    def children(self) -> list[str]: ...
    def open(self) -> IO[bytes]: ...
    def replacing(self) -> AbstractContextManager[IO[bytes]]: ...
    def remove(self) -> None: ...


class Checkpointer:
    """Saves and loads one rank's checkpoints. `save` and `latest` are collectives."""

    def __init__(self, store: CheckpointStore, comm: Communicator) -> None:
        self._store, self._comm = store, comm
        self._prefix = f"rank-{comm.rank}-of-{comm.world_size}-epoch-"
        self.damaged: list[str] = []

    def save(self, epoch: int, metadata: Any, tensors: Iterable[tuple[str, Tensor]]) -> None:
        with self._file(epoch).replacing() as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("notes.json", json.dumps(metadata))
            for name, tensor in tensors:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, tensor.cpu().numpy())
        self._comm.all_gather([epoch])  # A barrier.
        for other in self._epochs():
            if other != epoch:
                self._file(other).remove()

    def latest(self) -> int:
        """The last epoch that every rank has, or 0."""
        intact = [epoch for epoch in self._epochs()[-2:] if self._is_intact(epoch)]
        by_rank = self._comm.all_gather([*intact, 0, 0][:2]).tolist()
        return int(max(set.intersection(*({0, *epochs} for epochs in by_rank))))

    @contextmanager
    def load(self, epoch: int) -> Iterator[tuple[Any, Mapping[str, NDArray[Any]]]]:
        """The metadata, and the arrays, each of which is read when it is looked up."""
        with self._file(epoch).open() as file, np.lib.npyio.NpzFile(file) as archive:
            yield json.loads(bytes(archive["notes.json"])), archive

    def _file(self, epoch: int) -> CheckpointStore:
        return self._store / f"{self._prefix}{epoch}.zip"

    def _epochs(self) -> list[int]:
        pattern = re.compile(rf"{self._prefix}(\d+)\.zip")
        matches = map(pattern.fullmatch, self._store.children())
        return sorted(int(match[1]) for match in matches if match)

    def _is_intact(self, epoch: int) -> bool:
        with (
            suppress(zipfile.BadZipFile, OSError, EOFError, NotImplementedError),
            self._file(epoch).open() as file,
            zipfile.ZipFile(file) as archive,
        ):
            if archive.testzip() is None:
                return True
        self.damaged.append(f"{self._prefix}{epoch}.zip")
        return False
