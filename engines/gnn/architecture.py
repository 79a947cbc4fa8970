"""The shape of a network. A process that only plans the work can use it without torch."""

import math
from dataclasses import dataclass

import numpy as np

from graphmill.engines.gnn.parts import Floats, Model


@dataclass(frozen=True)
class Architecture:
    model: Model
    inputs: int
    """The width of a part's rows, which for GraphSAGE is twice the features."""
    classes: int
    hidden: int = 64
    layers: int = 2
    embedding_dim: int = 0

    @property
    def branches(self) -> int:
        """GraphSAGE weighs the neighbours' mean and the vertex itself separately."""
        return 2 if self.model == "sage" else 1

    def outputs(self, layer: int) -> int:
        return self.classes if layer == self.layers - 1 else self.hidden

    def projects_first(self, layer: int) -> bool:
        """Whether to compute A(XW), not (AX)W: a sparse product is cheaper on fewer columns."""
        return self.outputs(layer) <= self.hidden

    def aggregated_width(self, layer: int) -> int:
        return min(self.outputs(layer), self.hidden)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {
            "weight0": (self.inputs, self.hidden),
            "bias0": (self.hidden,),
        }
        for layer in range(1, self.layers):
            shapes[f"weight{layer}"] = self.branches, self.hidden, self.outputs(layer)
            shapes[f"bias{layer}"] = (self.outputs(layer),)
        if self.embedding_dim:
            shapes["projection"] = self.embedding_dim, self.hidden
        return shapes

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes().values()))

    def initial_weights(self, seed: int) -> Floats:
        """Glorot-uniform weights and zero biases, as one flat vector."""
        rng, pieces = np.random.default_rng(seed), []
        for shape in self.shapes().values():
            # Biases draw numbers too, so that a seed keeps giving the same weights.
            bound = math.sqrt(6 / sum(shape[-2:])) if len(shape) > 1 else 0
            pieces.append(rng.uniform(-1, 1, shape) * bound)
        return np.concatenate(pieces, axis=None, dtype=np.float32)
