"""A model's scores on their way from the workers to the driver, which reads them in slices.

A worker writes each part's scores to a scratch file. A part's vertices ascend, so a range of the
graph's vertices is one stretch of each file.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.records import PartScores, Scores
from graphmill.engines.gnn.streams import ranges
from graphmill.storage.scratch import Scratch
from graphmill.tasks.runtime.context import Context

Counts = NDArray[np.int64]

_SLICE_BYTES = 256 << 20
_WRITE_BYTES = 4 << 20
_LEAST_ROWS = 16


@dataclass(frozen=True)
class ScoreFiles:
    scratch: Scratch
    vertices: int
    classes: int
    slice_rows: int

    @classmethod
    def of(cls, context: Context, classes: int) -> "ScoreFiles":
        # A probability is held as read, by class, and by Parquet; a vertex has its id and labels.
        room = min(context.cluster.room("torch", driver=True) // 2, _SLICE_BYTES)
        rows = max(room // (16 * classes + 240), _LEAST_ROWS)
        return cls(context.scratch, context.graph.vertices, classes, rows)

    @property
    def slices(self) -> list[range]:
        return ranges(0, self.vertices, self.slice_rows)

    @property
    def record(self) -> np.dtype[Any]:
        by_class = "probabilities", "f4", (self.classes,)
        return np.dtype([("log_odds", "f8"), ("vertex", "i4"), by_class])

    def write(self, part: int, pieces: Iterable[PartScores]) -> Counts:
        """Write a part's scores, and count its vertices in each slice."""
        counts = np.zeros(len(self.slices), np.int64)
        with (self.scratch.folder / _name(part)).replacing() as file:
            for piece in pieces:
                counts += np.bincount(piece.vertices // self.slice_rows, minlength=len(counts))
                size = max(1, _WRITE_BYTES // self.record.itemsize)
                for start in range(0, len(piece.vertices), size):
                    file.write(self._records(piece, slice(start, start + size)).tobytes())
        return counts

    def _records(self, piece: PartScores, rows: slice) -> NDArray[Any]:
        records = np.zeros(len(piece.vertices[rows]), self.record)
        records["vertex"] = piece.vertices[rows]
        records["probabilities"] = piece.probabilities[rows]
        if piece.log_odds is not None:
            records["log_odds"] = piece.log_odds[rows]
        return records


@dataclass(frozen=True)
class StoredScores:
    """Every pass over it reads each slice of the vertices, with their scores, in index order."""

    files: ScoreFiles
    counts: Mapping[int, Counts]
    """What `ScoreFiles.write` gave for each part."""

    def __iter__(self) -> Iterator[tuple[range, Scores]]:
        files, starts = self.files, dict.fromkeys(self.counts, 0)
        for i, vertices in enumerate(files.slices):
            scores = Scores(files.classes, len(vertices))
            for part, start in starts.items():
                starts[part] += int(self.counts[part][i])
                if start < starts[part]:
                    found = files.scratch.get(_name(part), files.record, start, starts[part])
                    rows = found["vertex"] - vertices.start
                    scores.add(PartScores(rows, found["probabilities"], found["log_odds"]))
            yield vertices, scores

    def log_odds(self) -> Iterator[tuple[range, NDArray[np.float64]]]:
        return ((vertices, scores.log_odds) for vertices, scores in self)


def _name(part: int) -> str:
    return f"scores/{part}"
