"""GCN and GraphSAGE, with the backward pass written out.

By hand, a step can work in place, share its first layer with validation, and feed a sharded
table's gradient to all-to-all. The tests check it against PyG under autograd.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from graphmill.engines.gnn.architecture import Architecture as Architecture
from graphmill.engines.gnn.ops import Ops, Sparse


@dataclass(frozen=True)
class Hop:
    """One layer's aggregation. Branches lie side by side if it projects first, else stacked."""

    rows_in: int
    forward: Sparse
    backward: Sparse | None


class Network:
    """Weights and gradients, each one flat vector so that a single allreduce carries them."""

    def __init__(self, architecture: Architecture, weights: Tensor, ops: Ops) -> None:
        self.architecture, self.ops = architecture, ops
        self.weights = weights.to(ops.device, copy=True)
        self.gradient = torch.zeros_like(self.weights)
        self.weight = architecture.named(self.weights)
        self.slope = architecture.named(self.gradient)

    def first_layer(self, inputs: Tensor) -> Tensor:
        """Before its activation, so that embeddings can be added."""
        out = self.ops.empty(len(inputs), self.architecture.hidden).copy_(self.weight["bias0"])
        return self.ops.dense(inputs, self.weight["weight0"], out, add=True)

    def forward(
        self, first: Tensor, hops: Sequence[Hop], dropout: float = 0, seeds: Sequence[int] = ()
    ) -> list[Tensor]:
        """Every layer's output, logits last. `first` is activated, and dropout overwrites it."""
        outputs = [first[: hops[0].rows_in]]
        for layer, hop in enumerate(hops, 1):
            if dropout:
                self.ops.drop(outputs[-1], dropout, *seeds, layer)
            out = self._layer(layer, hop, outputs[-1])
            outputs.append(out.relu_() if layer < len(hops) else out)
        return outputs

    def backward(
        self,
        inputs: Tensor,
        hops: Sequence[Hop],
        outputs: Sequence[Tensor],
        gradient: Tensor,
        dropout: float,
    ) -> Tensor:
        """Add to the weights' gradient, given the logits'; give the first layer's."""
        for layer in range(len(hops), 0, -1):
            self.slope[f"bias{layer}"] += gradient.sum(0)
            gradient = self._layer_back(layer, hops[layer - 1], outputs[layer - 1], gradient)
            self.ops.gate(gradient, outputs[layer - 1], 1 / (1 - dropout))
        self.slope["bias0"] += gradient.sum(0)
        self.ops.dense(inputs[: len(gradient)].T, gradient, self.slope["weight0"], add=True)
        return gradient

    def _layer(self, layer: int, hop: Hop, values: Tensor) -> Tensor:
        ops, weights = self.ops, self.weight[f"weight{layer}"]
        if self.architecture.projects_first(layer):
            out = ops.sparse(hop.forward, self._each(values, weights))
        else:
            out = self._summed(ops.sparse(hop.forward, values), weights)
        return out.add_(self.weight[f"bias{layer}"])

    def _layer_back(self, layer: int, hop: Hop, values: Tensor, gradient: Tensor) -> Tensor:
        assert hop.backward is not None
        ops, weights = self.ops, self.weight[f"weight{layer}"]
        slopes = self.slope[f"weight{layer}"]
        if self.architecture.projects_first(layer):
            spread = ops.sparse(hop.backward, gradient)
            for slope, branch in zip(slopes, spread.tensor_split(len(slopes)), strict=True):
                ops.dense(values.T, branch, slope, add=True)
            return self._summed(spread, weights.mT)
        gathered = ops.sparse(hop.forward, values)
        for slope, branch in zip(slopes, gathered.tensor_split(len(slopes)), strict=True):
            ops.dense(branch.T, gradient, slope, add=True)
        return ops.sparse(hop.backward, self._each(gradient, weights.mT))

    def _each(self, values: Tensor, weights: Tensor) -> Tensor:
        """`values` times each branch's weights, stacked."""
        out = self.ops.empty(len(weights) * len(values), weights.shape[2])
        for weight, branch in zip(weights, out.tensor_split(len(weights)), strict=True):
            self.ops.dense(values, weight, branch)
        return out

    def _summed(self, stacked: Tensor, weights: Tensor) -> Tensor:
        """Each stacked branch times its weights, summed."""
        out = self.ops.empty(len(stacked) // len(weights), weights.shape[2])
        for i, branch in enumerate(stacked.tensor_split(len(weights))):
            self.ops.dense(branch, weights[i], out, add=i > 0)
        return out


def log_odds(logits: Tensor, positive: int) -> Tensor:
    """log(p / (1 - p)) of one class, in float64. It keeps apart what p would round together."""
    others = logits.to(torch.float64, copy=True)
    others[:, positive] = -math.inf
    return logits[:, positive] - others.logsumexp(1)
