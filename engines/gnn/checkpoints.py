"""Checkpoints: a ZIP file of arrays for each rank and epoch, written and read as a stream.

A rank drops its older file only once every rank has written the newer one, so the ranks always
have an epoch in common. ZIP's checksums show damage, and a damaged file counts as absent.
"""

import contextlib
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any, Protocol

import numpy as np
import torch
from torch import Tensor

from graphmill.engines.gnn.wire import Wire


class Shelf(Protocol):
    """Named files that outlive a worker. A file appears whole or not at all."""

    def names(self) -> list[str]: ...
    def reading(self, name: str) -> AbstractContextManager[IO[bytes]]: ...
    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]: ...
    def delete(self, name: str) -> None: ...


class Saved:
    def __init__(self, archive: zipfile.ZipFile, device: torch.device) -> None:
        self._archive, self._device = archive, device
        self.notes: dict[str, Any] = json.loads(archive.read("notes.json"))

    def __getitem__(self, name: str) -> Tensor:
        with self._archive.open(f"{name}.npy") as entry:
            return torch.from_numpy(np.lib.format.read_array(entry)).to(self._device)


class Checkpoints:
    """One rank's checkpoints. `save` and `latest` are collectives."""

    def __init__(self, shelf: Shelf, wire: Wire, device: torch.device) -> None:
        self._shelf, self._wire, self._device = shelf, wire, device
        self._prefix = f"rank-{wire.rank}-of-{wire.ranks}-epoch-"
        self.damaged: list[str] = []

    def save(self, epoch: int, notes: dict[str, Any], arrays: Iterable[tuple[str, Tensor]]) -> None:
        with self._shelf.writing(self._name(epoch)) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("notes.json", json.dumps(notes))
            for name, values in arrays:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, values.cpu().numpy())
        self._wire.gather([epoch], self._device)
        for other in self._epochs():
            if other != epoch:
                self._shelf.delete(self._name(other))

    def latest(self) -> int:
        """The last epoch that every rank has, or 0."""
        mine = [epoch for epoch in self._epochs()[-2:] if self._is_sound(epoch)]
        table = self._wire.gather([*mine, 0, 0][:2], self._device)
        return int(max(set.intersection(*({0, *row} for row in table.tolist()))))

    @contextlib.contextmanager
    def open(self, epoch: int) -> Iterator[Saved]:
        with self._shelf.reading(self._name(epoch)) as file, zipfile.ZipFile(file) as archive:
            yield Saved(archive, self._device)

    def _name(self, epoch: int) -> str:
        return f"{self._prefix}{epoch}.zip"

    def _epochs(self) -> list[int]:
        matches = (re.fullmatch(rf"{self._prefix}(\d+)\.zip", name) for name in self._shelf.names())
        return sorted(int(match[1]) for match in matches if match)

    def _is_sound(self, epoch: int) -> bool:
        name = self._name(epoch)
        with (
            contextlib.suppress(zipfile.BadZipFile, OSError, EOFError, NotImplementedError),
            self._shelf.reading(name) as file,
            zipfile.ZipFile(file) as archive,
        ):
            if archive.testzip() is None:
                return True
        self.damaged.append(name)
        return False
