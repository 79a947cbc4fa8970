"""The network of `network`, a layer at a time over blocks of rows.

Only a layer's aggregation joins rows, so only its operands and its results are kept. Whatever else
a block needs is computed again from those, which costs less than reading it back.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from graphmill.engines.gnn.blocks import OWNED, Block, BlockedParts
from graphmill.engines.gnn.inference import PartOutput, part_scores
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.spill import StoredRows
from graphmill.engines.gnn.tiles import TiledMatrix, multiply, multiply_transposed

Chosen = Tensor | slice
ALL = slice(None)


@dataclass(frozen=True)
class Exchange:
    """Asks a pass to renew `refresh`'s corrections, and to record that traffic under a name."""

    name: str | None = None


class Pass:
    """One pass over all blocks, with the network's current weights.

    The last layer gives only the rows of these `groups`. With an `exchange` it is a collective.
    """

    def __init__(
        self,
        network: Network,
        parts: BlockedParts,
        groups: Sequence[int],
        dropout: float = 0,
        seeds: Sequence[int] = (),
    ) -> None:
        self.network, self.parts, self._groups = network, parts, groups
        self._dropout, self._seeds = dropout, seeds
        self._ops, self._architecture = network.ops, network.architecture
        self.last = self._architecture.layers - 1

    def forward(self, exchange: Exchange | None = None) -> None:
        """Compute every layer's aggregates, after which `outputs` can be had for any block."""
        parts = self.parts
        for layer, rows in parts.layers.items():
            for block in parts.blocks:
                values = self.inputs(block, layer)
                if self._architecture.projects_first(layer):
                    values = self._ops.matmul(values, self._weights(layer)[0])
                rows.operands.write(block.rows.start, values)
                rows.aggregates.clear(block.rows)
            multiply(self._operator(layer), rows.operands, rows.aggregates, parts.gains)
            if exchange and parts.exchange and rows.corrections and parts.gains is not None:
                for block in parts.blocks:
                    excess = 1 / parts.gains[block.rows.start : block.rows.stop] - 1
                    local = rows.aggregates.read(block.rows) * excess
                    rows.corrections.write(block.rows.start, local)
                parts.exchange.multiply(rows.operands, rows.corrections, exchange.name)

    def inputs(self, block: Block, layer: int) -> Tensor:
        """The activations that enter a layer after the first, with dropout applied."""
        if layer > 1:
            values = self.outputs(block, layer - 1).relu_()
        elif self.parts.first_layer:
            values = self.parts.first_layer.read(block.rows).clone()
        else:
            values = self.network.first_layer(self.parts.inputs.read(block.rows)).relu_()
        if self._dropout:
            seeds = *self._seeds, block.part, layer
            self._ops.dropout_rows(values, block.positions(), self._dropout, *seeds)
        return values

    def outputs(self, block: Block, layer: int, chosen: Chosen = ALL) -> Tensor:
        """A layer's pre-activations for the chosen rows of a block."""
        ops, weights = self._ops, self._weights(layer)
        out = self._aggregates(block, layer)[chosen]
        if self._architecture.projects_first(layer):
            out = out + self.network.weights[f"bias{layer}"]
        else:
            out = ops.matmul(out, weights[0]).add_(self.network.weights[f"bias{layer}"])
        if len(weights) > 1:
            ops.matmul(self.inputs(block, layer)[chosen], weights[1], out, add=True)
        return out

    def set_grad(self, block: Block, layer: int, grad: Tensor, chosen: Chosen = ALL) -> None:
        """Take the gradient of `outputs`. Every block needs one before `backward`."""
        ops, weights, rows = self._ops, self._weights(layer), self.parts.layers[layer]
        weight_grads = self.network.grads[f"weight{layer}"]
        self.network.grads[f"bias{layer}"] += grad.sum(0)
        operands, aggregates = grad.new_zeros(2, len(block.rows), rows.operands.width)
        if not self._architecture.projects_first(layer):
            ops.matmul(self._aggregates(block, layer)[chosen].T, grad, weight_grads[0], add=True)
            if len(weights) > 1:
                ops.matmul(self.inputs(block, layer)[chosen].T, grad, weight_grads[1], add=True)
                operands[chosen] = ops.matmul(grad, weights[1].T)
            grad = ops.matmul(grad, weights[0].T)
        aggregates[chosen] = grad
        rows.operands.write(block.rows.start, operands)
        rows.aggregates.write(block.rows.start, aggregates)

    def set_no_grad(self, block: Block) -> None:
        rows = self.parts.layers[self.last]
        rows.operands.clear(block.rows)
        rows.aggregates.clear(block.rows)

    def backward(self, exchange: Exchange | None = None) -> None:
        """From the logits' gradients, add to the network's `grads`."""
        parts, grads = self.parts, self.network.grads
        for layer, rows in reversed(parts.layers.items()):
            operator, corrections = self._operator(layer), rows.grad_corrections
            if exchange and parts.exchange and corrections and parts.gains is not None:
                for block in parts.blocks:
                    corrections.clear(block.rows)
                multiply_transposed(operator, rows.aggregates, corrections, 1 - parts.gains)
                parts.exchange.multiply_transposed(rows.aggregates, corrections, exchange.name)
            multiply_transposed(operator, rows.aggregates, rows.operands, parts.gains)
            for block in parts.blocks:
                grad = self._input_grad(block, layer)
                if layer > 1:
                    self.set_grad(block, layer - 1, grad)
                else:
                    grads["bias0"] += grad.sum(0)
                    inputs = parts.inputs.read(block.rows)
                    self._ops.matmul(inputs.T, grad, grads["weight0"], add=True)

    def _input_grad(self, block: Block, layer: int) -> Tensor:
        """The gradient of the pre-activations that `inputs` came from."""
        ops, weights, rows = self._ops, self._weights(layer), self.parts.layers[layer]
        values, weight_grads = self.inputs(block, layer), self.network.grads[f"weight{layer}"]
        grad = _corrected(rows.operands, rows.grad_corrections, block)
        if self._architecture.projects_first(layer):
            ops.matmul(values.T, grad, weight_grads[0], add=True)
            grad = ops.matmul(grad, weights[0].T)
            if len(weights) > 1:
                own = rows.aggregates.read(block.rows)
                ops.matmul(values.T, own, weight_grads[1], add=True)
                ops.matmul(own, weights[1].T, grad, add=True)
        ops.relu_dropout_backward(grad, values, 1 / (1 - self._dropout))
        return grad

    def _aggregates(self, block: Block, layer: int) -> Tensor:
        rows = self.parts.layers[layer]
        return _corrected(rows.aggregates, rows.corrections, block)

    def _operator(self, layer: int) -> list[TiledMatrix]:
        groups = self._groups if layer == self.last else self.parts.operator
        return [self.parts.operator[group] for group in groups]

    def _weights(self, layer: int) -> Tensor:
        return self.network.weights[f"weight{layer}"]


def keep_first_layer(network: Network, parts: BlockedParts) -> None:
    """Call this whenever the weights have changed, before any `Pass`."""
    if kept := parts.first_layer:
        for block in parts.blocks:
            kept.write(block.rows.start, network.first_layer(parts.inputs.read(block.rows)).relu_())


def infer_blocks(
    network: Network, parts: BlockedParts, positive: int | None = None
) -> Iterator[PartOutput]:
    """As `inference.infer`, a block at a time. Under `refresh` the logits are the whole graph's."""
    keep_first_layer(network, parts)
    scoring = Pass(network, parts, OWNED)
    scoring.forward(Exchange())
    for block in parts.blocks:
        if block.vertices is not None:
            scores = part_scores(block.vertices, scoring.outputs(block, scoring.last), positive)
            yield PartOutput(block.part, scores, scoring.inputs(block, scoring.last).cpu().numpy())


def _corrected(rows: StoredRows, corrections: StoredRows | None, block: Block) -> Tensor:
    values = rows.read(block.rows)
    return torch.add(values, corrections.read(block.rows)) if corrections else values
