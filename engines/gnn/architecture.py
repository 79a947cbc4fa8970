"""The shape of a network. A process that only plans the work can use it without torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from graphmill.engines.gnn.parts import Model

if TYPE_CHECKING:
    from torch import Tensor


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
        """A sparse product costs by its width, so it goes on the narrow side of the weights."""
        return self.outputs(layer) <= self.hidden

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

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of a flat vector of weights or gradients."""
        shapes = self.shapes()
        pieces = flat.split([math.prod(shape) for shape in shapes.values()])
        return {name: p.view(shapes[name]) for name, p in zip(shapes, pieces, strict=True)}

    def initial_weights(self, seed: int) -> Tensor:
        """Glorot's uniform weights and zero biases, as one vector."""
        import torch

        rng = np.random.default_rng(seed)
        pieces = [
            rng.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape[-2:])) * (len(shape) > 1)
            for shape in self.shapes().values()
        ]
        return torch.from_numpy(np.concatenate(pieces, axis=None, dtype=np.float32))
