"""A worker's share of the scoring: some parts, through the saved network."""

from collections.abc import Iterator, Sequence

import numpy as np

from graphmill.engines.gnn.embeddings import EmbeddingOptions
from graphmill.engines.gnn.inference import frozen_table, infer
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.ops import open_ops
from graphmill.engines.gnn.parts import Part
from graphmill.engines.gnn.records import PartScores
from graphmill.tasks.data.part_files import read_part
from graphmill.tasks.stages.predict.job import ScoringJob


def score(numbers: Sequence[int], job: ScoringJob) -> list[PartScores]:
    """Each part's scores. With embeddings, it must be given all parts."""
    description, table = job.model.description, None

    def parts() -> Iterator[Part]:
        return (read_part(job.parts, n, sources=job.row_vertices is not None) for n in numbers)

    with open_ops(job.gpu, job.threads, description.precision) as ops:
        architecture = job.architecture
        weights = np.concatenate([job.model.tensor(name).ravel() for name in architecture.shapes()])
        network = Network(architecture, weights, ops)
        if (vertices := job.row_vertices) is not None:
            blocks = ((vertices[rows], block) for rows, block in job.model.embedding_blocks())
            options = EmbeddingOptions(job.parts.metrics["vertices"], description.embedding_cache)
            table = frozen_table(network, parts(), options, blocks)
        return [each.scores for each in infer(network, parts(), table, description.positive)]
