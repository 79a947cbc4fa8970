"""Reading the input as chunks, from the files or from the parse cache, on threads or workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from graphmill.configs.errors import InputError
from graphmill.configs.times import Window
from graphmill.storage.files import Location
from graphmill.storage.readers.tables.integer_lines import with_integer_lines
from graphmill.tasks.stages.load import chunks
from graphmill.tasks.stages.load.chunks import (
    CHUNK_SUFFIX,
    Chunk,
    ReadTask,
    RowCounts,
    encode_chunks,
)
from graphmill.tasks.stages.load.job import LoadJob, renumberer_of
from graphmill.tasks.stages.load.parse_cache import ParseCache

T = TypeVar("T")


@dataclass(frozen=True)
class ReadResult(Generic[T]):
    """What was kept of each chunk that has edges in the window."""

    chunks: list[T]
    counts: RowCounts


@dataclass(frozen=True)
class ChunkReader:
    """Turns a piece or a stored chunk into chunks in the window. It can be sent to a worker."""

    sides: int
    window: Window
    frames: str | None
    chunk_bytes: int
    uses_kernels: bool

    @classmethod
    def of(cls, job: LoadJob) -> ChunkReader:
        return cls(job.sides, job.settings.window, job.frames, chunks.CHUNK_BYTES, job.uses_kernels)

    def read(
        self, task: ReadTask, threads: int, keep: Callable[[Chunk, Location | None], T]
    ) -> ReadResult[T] | None:
        """`keep` gets each chunk in the window, and the file that holds exactly it, if any.

        None means that a row is bad, but may lie outside the window, where it would not matter.
        """
        kept, counts = [], RowCounts()
        try:
            for whole, file in self._chunks(task, threads):
                chunk = whole.within(self.window)
                counts += chunk.counts
                if len(chunk.rows):
                    kept.append(keep(chunk, file if chunk is whole else None))
        except InputError:
            if task.save_as is None or not self.window:
                raise
            return None
        return ReadResult(kept, counts)

    def _chunks(self, task: ReadTask, threads: int) -> Iterator[tuple[Chunk, Location | None]]:
        if isinstance(task.source, Location):
            yield Chunk.load(task.source), task.source
            return
        piece = with_integer_lines(task.source) if self.uses_kernels else task.source
        if self.frames:
            from graphmill.storage.readers.tables.frames import on_frames

            piece = on_frames(piece, self.frames)
        renumberer, file = renumberer_of(self.frames), None
        encoded = encode_chunks(piece(threads), self.sides, renumberer, self.chunk_bytes)
        for number, chunk in enumerate(encoded):
            if task.save_as:
                file = Location(f"{task.save_as}-{number:06d}{CHUNK_SUFFIX}")
                chunk.save(file)
            yield chunk, file


def read_files(
    job: LoadJob,
    cache: ParseCache,
    run: Callable[[Sequence[ReadTask]], list[ReadResult[T] | None]],
) -> ReadResult[T]:
    """Every file's chunks in order, once `job` has checked their counts. `run` does the tasks."""

    def read(files: Sequence[int]) -> dict[int, list[ReadResult[T] | None]]:
        tasks = {at: cache.tasks(at) for at in files}
        results = iter(run([task for own in tasks.values() for task in own]))
        return {at: list(islice(results, len(own))) for at, own in tasks.items()}

    results = read(range(len(job.files)))
    if failed := [at for at, own in results.items() if None in own]:
        for at in failed:
            cache.bypass(at)
        results |= read(failed)
    by_file = [[result for result in own if result] for own in results.values()]
    counts = [sum((result.counts for result in own), RowCounts()) for own in by_file]
    job.check_entries(counts)
    kept = [chunk for own in by_file for result in own for chunk in result.chunks]
    return ReadResult(kept, sum(counts, RowCounts()))
