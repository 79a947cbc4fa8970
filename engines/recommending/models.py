"""Making the two models for the CPU, or for a GPU. Those of one maker share their data there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from graphmill.engines.recommending.embedding import Blocks, EmbeddingModel, EmbeddingWeights
from graphmill.engines.recommending.graph_filter import FilterWeights, GraphFilter
from graphmill.engines.recommending.interactions import Matrix

if TYPE_CHECKING:
    from graphmill.engines.cuda import Device

FilterMaker = Callable[[FilterWeights], GraphFilter]
EmbeddingMaker = Callable[[EmbeddingWeights], EmbeddingModel]


def filter_maker(matrix: Matrix, device: Device | None) -> FilterMaker:
    by_item = matrix.T.tocsr()
    if device is None:
        return partial(GraphFilter, matrix, by_item)
    from graphmill.engines.recommending.cuda.graph_filter import CudaGraphFilter, DeviceInteractions

    return partial(CudaGraphFilter, DeviceInteractions(matrix, by_item, device))


def embedding_maker(
    blocks: Blocks, dim: int, counts: NDArray[Any], device: Device | None
) -> EmbeddingMaker:
    if device is None:
        return partial(EmbeddingModel, blocks, dim, counts)
    from graphmill.engines.recommending.cuda.embedding import CudaEmbeddingModel, DeviceTable

    return partial(CudaEmbeddingModel, DeviceTable(blocks, dim, device), counts)
