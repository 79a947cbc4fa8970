"""What a rank writes of each part after training: its scores, and its last hidden layer."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa

from graphmill.engines.gnn.inference import PartOutput
from graphmill.engines.gnn.parts import Floats, Indices
from graphmill.engines.gnn.records import PartScores
from graphmill.storage.readers.buffers import to_arrow
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.part_files import FLOAT_OPTIONS, block_rows, list_column
from graphmill.tasks.data.score_files import Counts
from graphmill.tasks.stages.train.job import TrainingJob


def write_outputs(job: TrainingJob, outputs: Iterable[PartOutput]) -> dict[int, Counts]:
    """A part's outputs may come in pieces. Gives what `ScoreFiles.write` does, for each part."""
    return {
        part: job.scores.write(part, _after_writing_hidden(job, part, pieces))
        for part, pieces in groupby(outputs, lambda output: output.part)
    }


def _after_writing_hidden(
    job: TrainingJob, part: int, pieces: Iterable[PartOutput]
) -> Iterator[PartScores]:
    ids, width = _AscendingIds(job.loaded), job.settings.hidden
    schema = with_embeddings(job.loaded.ids(range(0)), np.empty((0, width), np.float32)).schema
    with job.draft.writer("embeddings", schema, part, **FLOAT_OPTIONS) as writer:
        for piece in pieces:
            table = with_embeddings(ids.take(piece.scores.vertices), piece.hidden)
            writer.write_table(table, block_rows(width))
            yield piece.scores
            # The next part is scored before the loop lets go of this one.
            del piece, table


def with_embeddings(ids: pa.Table, rows: Floats) -> pa.Table:
    return ids.append_column("embedding", list_column(rows))


class _AscendingIds:
    """The ids of ever higher vertices, from one pass over the graph's table of them."""

    def __init__(self, loaded: StoredGraph) -> None:
        self._schema = loaded.ids(range(0)).schema
        self._batches = loaded.table("vertices").batches(columns=self._schema.names)
        self._batch, self._first = next(self._batches), 0

    def take(self, vertices: Indices) -> pa.Table:
        taken = []
        while True:
            stop = self._first + len(self._batch)
            inside, vertices = np.split(vertices, [np.searchsorted(vertices, np.int32(stop))])
            taken.append(self._batch.take(to_arrow(inside - self._first)))
            if not len(vertices):
                return pa.Table.from_batches(taken, self._schema).combine_chunks()
            self._batch, self._first = next(self._batches), stop
