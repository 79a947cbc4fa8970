"""The embedding model's shortlists on a GPU. The host scores those again, as it does its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.cuda.device import Device
from graphmill.engines.recommending.cuda.kernels import DEVICE_LOCK, PRODUCT_TILE, Kernels
from graphmill.engines.recommending.embedding import Blocks, EmbeddingModel, EmbeddingWeights
from graphmill.engines.recommending.interactions import Floats, Indices, Matrix
from graphmill.engines.stopping import raise_if_stopped

_MOST_USERS = 1024


class DeviceTable:
    """The whole table, which models of any weights can share."""

    def __init__(self, blocks: Blocks, dim: int, device: Device) -> None:
        self.on_host, self.dim, self.kernels = blocks, dim, Kernels(device)
        self.blocks = [(first, device.upload(rows)) for first, rows in blocks()]


class CudaEmbeddingModel(EmbeddingModel):
    def __init__(self, table: DeviceTable, counts: NDArray[Any], weights: EmbeddingWeights) -> None:
        super().__init__(table.on_host, table.dim, counts, weights)
        self._table, self._device_bias = table, table.kernels.device.upload(self._bias)

    def shortlists(self, histories: Matrix, vectors: Floats, length: int) -> Indices:
        best = np.empty((len(vectors), length), np.int32)
        with DEVICE_LOCK:
            step = self._table.kernels.users_that_fit(4 * len(self._bias), _MOST_USERS)
            for first in range(0, len(vectors), step):
                raise_if_stopped()
                users = slice(first, first + step)
                best[users] = self._best(histories[users], vectors[users], length)
        return best

    def _best(self, histories: Matrix, vectors: Floats, length: int) -> Indices:
        kernels, (users, items) = self._table.kernels, histories.shape
        on_device = kernels.device.upload(vectors)
        scores = kernels.device.empty((users, items), np.float32)
        for first, rows in self._table.blocks:
            factors = on_device, users, rows, len(rows), self.dim
            result = first, self._device_bias, items, scores
            kernels.per_tile("product", PRODUCT_TILE, (users, len(rows)), *factors, *result)
        return kernels.best(scores, histories, length)
