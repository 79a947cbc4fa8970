"""A worker's share of the scoring: some parts, through the saved network."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from graphmill.engines.gnn.embeddings import TableOptions
from graphmill.engines.gnn.inference import fixed_table, infer
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.ops import ops_on
from graphmill.engines.gnn.parts import Part
from graphmill.engines.gnn.scores import PartScores
from graphmill.tasks.data.part_files import read_part
from graphmill.tasks.stages.predict.job import ScoringJob


def score(numbers: Sequence[int], job: ScoringJob) -> list[PartScores]:
    """Each part's scores. With embeddings, it must be given all parts."""
    description, table = job.model.description, None

    def parts() -> Iterator[Part]:
        return (read_part(job.parts, n, sources=job.row_vertices is not None) for n in numbers)

    with ops_on(job.gpu, job.threads, description.precision) as ops:
        architecture = job.architecture
        weights = np.concatenate([job.model.tensor(name).ravel() for name in architecture.shapes()])
        network = Network(architecture, torch.from_numpy(weights), ops)
        if (vertices := job.row_vertices) is not None:
            blocks = ((vertices[rows], block) for rows, block in job.model.embedding_blocks())
            options = TableOptions(job.parts.metrics["vertices"], description.embedding_cache)
            table = fixed_table(network, parts(), options, blocks)
        return [each.scores for each in infer(network, parts(), table, description.positive)]
