"""The check of the features' kernels against the CPU's."""

import numpy as np

from graphmill.engines.cuda import open_device
from graphmill.engines.features.cuda.neighbours import CudaNeighbours
from graphmill.engines.features.neighbours import aggregate, mutual_neighbours
from graphmill.tasks.cluster.gpu.comparison import compare, sample_graph


def check() -> None:
    device, graph = open_device(), sample_graph(True).transpose()
    on_gpu, rng = CudaNeighbours(graph, device), np.random.default_rng(0)
    compare("mutual neighbours", on_gpu.mutual(), mutual_neighbours(graph, 1))
    for dtype, width in ((np.float32, 5), (np.float64, 2)):
        blocks = rng.normal(1, 1, (2, graph.vertices, width)).astype(dtype)
        blocks[rng.random(blocks.shape) < 0.2] = np.nan
        actual = on_gpu.aggregate(device.upload(blocks[0]), device.upload(blocks[1]))
        expected = aggregate(graph, blocks[0], blocks[1], 1)
        for name, found, wanted in zip(("means", "maxima"), actual, expected, strict=True):
            compare(name, device.download(found), wanted, 1e-6)
