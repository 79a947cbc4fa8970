"""A worker's share of the scoring: some parts, through the saved network."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.embeddings import EmbeddingOptions
from graphmill.engines.gnn.inference import PartOutput, frozen_table, infer
from graphmill.engines.gnn.layerwise import infer_blocks
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.ops import open_ops
from graphmill.engines.gnn.parts import Part
from graphmill.tasks.data.part_files import read_part
from graphmill.tasks.data.score_files import Counts
from graphmill.tasks.stages.predict.job import ScoringJob

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member


def score(
    job: ScoringJob,
    on_progress: Callable[[float], None] = lambda _: None,
    member: "Member | None" = None,
) -> dict[int, Counts]:
    """Write each part's scores. Under `refresh` the ranks of a gang must have all parts."""
    description = job.model.description
    with open_ops(job.gpu, job.threads, description.precision) as ops:
        shapes = job.architecture.shapes()
        weights = np.concatenate([job.model.tensor(name).ravel() for name in shapes])
        network = Network(job.architecture, weights, ops)
        if not job.streaming:
            return _write(job, _infer_whole(job, network), on_progress)
        with (
            member.communicator(ops.device) if member else Communicator(None, ops.device) as comm,
            job.streaming.open(job.numbers, None, comm, ops) as blocked,
        ):
            return _write(job, infer_blocks(network, blocked, description.positive), on_progress)


def _infer_whole(job: ScoringJob, network: Network) -> Iterator[PartOutput]:
    """With embeddings, the job must have all parts."""
    description, table = job.model.description, None

    def parts() -> Iterator[Part]:
        return (read_part(job.parts, n, sources=job.row_vertices is not None) for n in job.numbers)

    if (vertices := job.row_vertices) is not None:
        blocks = ((vertices[rows], block) for rows, block in job.model.embedding_blocks())
        options = EmbeddingOptions(job.parts.metrics["vertices"], description.embedding_cache)
        table = frozen_table(network, parts(), options, blocks)
    return infer(network, parts(), table, description.positive)


def _write(
    job: ScoringJob, outputs: Iterable[PartOutput], on_progress: Callable[[float], None]
) -> dict[int, Counts]:
    counts = {}
    for part, pieces in groupby(outputs, attrgetter("part")):
        counts[part] = job.scores.write(part, (piece.scores for piece in pieces))
        on_progress(part + 1)
    return counts
