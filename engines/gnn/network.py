"""GCN and GraphSAGE, with the backward pass written out.

Without autograd, a step can work in place, share its first layer with validation, and send a
sharded table's gradient through all-to-all. The tests check it against PyG under autograd.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.ops import Ops, Sparse
from graphmill.engines.gnn.parts import Floats


@dataclass(frozen=True)
class Hop:
    """One layer's aggregation. GraphSAGE's two branches are joined in one matrix."""

    rows_in: int
    adjacency: Sparse
    transpose: Sparse | None
    """Only the backward pass needs it."""


class Network:
    """Weights and gradients, each one flat vector so that a single allreduce carries them."""

    def __init__(self, architecture: Architecture, weights: Floats, ops: Ops) -> None:
        self.architecture, self.ops = architecture, ops
        self.flat_weights = torch.tensor(weights, device=ops.device)
        self.flat_grads = torch.zeros_like(self.flat_weights)
        self.weights = named_views(architecture, self.flat_weights)
        self.grads = named_views(architecture, self.flat_grads)

    def first_layer(self, inputs: Tensor) -> Tensor:
        """The first layer's pre-activations, to which embeddings can still be added."""
        out = self.ops.empty(len(inputs), self.architecture.hidden).copy_(self.weights["bias0"])
        return self.ops.matmul(inputs, self.weights["weight0"], out, add=True)

    def forward(
        self, first: Tensor, hops: Sequence[Hop], dropout: float = 0, seeds: Sequence[int] = ()
    ) -> list[Tensor]:
        """Every layer's output, logits last. `first` is activated, and dropout overwrites it."""
        outputs = [first[: hops[0].rows_in]]
        for layer, hop in enumerate(hops, 1):
            if dropout:
                self.ops.dropout(outputs[-1], dropout, *seeds, layer)
            out = self._layer(layer, hop, outputs[-1])
            outputs.append(out.relu_() if layer < len(hops) else out)
        return outputs

    def backward(
        self,
        inputs: Tensor,
        hops: Sequence[Hop],
        outputs: Sequence[Tensor],
        grad: Tensor,
        dropout: float,
    ) -> Tensor:
        """From the logits' gradient, add to `grads` and return the first layer's gradient."""
        for layer in range(len(hops), 0, -1):
            self.grads[f"bias{layer}"] += grad.sum(0)
            grad = self._layer_backward(layer, hops[layer - 1], outputs[layer - 1], grad)
            self.ops.relu_dropout_backward(grad, outputs[layer - 1], 1 / (1 - dropout))
        self.grads["bias0"] += grad.sum(0)
        self.ops.matmul(inputs[: len(grad)].T, grad, self.grads["weight0"], add=True)
        return grad

    def _layer(self, layer: int, hop: Hop, values: Tensor) -> Tensor:
        ops, weights = self.ops, self.weights[f"weight{layer}"]
        if self.architecture.projects_first(layer):
            out = ops.spmm(hop.adjacency, self._project_branches(values, weights))
        else:
            out = self._sum_branches(ops.spmm(hop.adjacency, values), weights)
        return out.add_(self.weights[f"bias{layer}"])

    def _layer_backward(self, layer: int, hop: Hop, values: Tensor, grad: Tensor) -> Tensor:
        assert hop.transpose is not None
        ops, weights = self.ops, self.weights[f"weight{layer}"]
        weight_grads = self.grads[f"weight{layer}"]
        if self.architecture.projects_first(layer):
            scattered = ops.spmm(hop.transpose, grad)
            for i, branch in enumerate(scattered.tensor_split(len(weights))):
                ops.matmul(values.T, branch, weight_grads[i], add=True)
            return self._sum_branches(scattered, weights.mT)
        gathered = ops.spmm(hop.adjacency, values)
        for i, branch in enumerate(gathered.tensor_split(len(weights))):
            ops.matmul(branch.T, grad, weight_grads[i], add=True)
        return ops.spmm(hop.transpose, self._project_branches(grad, weights.mT))

    def _project_branches(self, values: Tensor, weights: Tensor) -> Tensor:
        """`values` times each branch's weights, stacked."""
        out = self.ops.empty(len(weights) * len(values), weights.shape[2])
        for weight, branch in zip(weights, out.tensor_split(len(weights)), strict=True):
            self.ops.matmul(values, weight, branch)
        return out

    def _sum_branches(self, stacked: Tensor, weights: Tensor) -> Tensor:
        """Each stacked branch times its weights, summed."""
        out = self.ops.empty(len(stacked) // len(weights), weights.shape[2])
        for i, branch in enumerate(stacked.tensor_split(len(weights))):
            self.ops.matmul(branch, weights[i], out, add=i > 0)
        return out


def named_views(architecture: Architecture, flat: Tensor) -> dict[str, Tensor]:
    """Views of a flat vector of weights or gradients, by parameter name."""
    shapes = architecture.shapes()
    pieces = flat.split([math.prod(shape) for shape in shapes.values()])
    return {name: piece.view(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}


def log_odds(logits: Tensor, positive: int) -> Tensor:
    """log(p / (1 - p)) of one class, in float64. Unlike p, it does not saturate at 0 or 1."""
    others = logits.to(torch.float64, copy=True)
    others[:, positive] = -math.inf
    return logits[:, positive] - others.logsumexp(1)
