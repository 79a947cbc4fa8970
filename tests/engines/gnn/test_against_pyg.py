"""PyG on the whole graph, under autograd and torch's Adam, is the oracle."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import GCNConv, SAGEConv

from benchmarks.gnn_common import fit
from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.inference import infer
from graphmill.engines.gnn.labels import TRAIN, VAL, balanced_weights
from graphmill.engines.gnn.network import Network, named_views
from graphmill.engines.gnn.ops import CpuOps, Ops
from graphmill.engines.gnn.step import Step, Workload
from tests.engines.gnn.support import plan_for, planted, split

DATA = planted(100, classes=5)
CLASSES = torch.from_numpy(DATA.labels.classes).long()


class Peer:
    """PyG's layers, reading their weights from our flat vector."""

    def __init__(self, architecture, flat):
        self.architecture, self.flat = architecture, torch.tensor(flat, requires_grad=True)

    def logits(self):
        shape, named = self.architecture, named_views(self.architecture, self.flat)
        edges = torch.tensor(np.stack([DATA.graph.sources(), DATA.graph.targets]).astype(np.int64))
        x = torch.from_numpy(DATA.features)
        for layer in range(shape.layers):
            weights = named[f"weight{layer}"].reshape(shape.branches, x.shape[1], -1).mT
            bias = named[f"bias{layer}"]
            if shape.model == "gcn":
                kind, given = GCNConv, {"lin.weight": weights[0], "bias": bias}
            else:
                kind = SAGEConv
                given = {"lin_l.weight": weights[0], "lin_l.bias": bias, "lin_r.weight": weights[1]}
            conv = kind(x.shape[1], len(bias))
            x = torch.func.functional_call(conv, given, (x.relu() if layer else x, edges))
        return x

    def loss(self, subset, weights=None):
        chosen = torch.from_numpy(DATA.labels.splits == subset)
        return torch.nn.functional.cross_entropy(self.logits()[chosen], CLASSES[chosen], weights)


@pytest.mark.parametrize("ops", [CpuOps(), Ops(torch.device("cpu"))], ids=["numba", "torch"])
@pytest.mark.parametrize("model", ["gcn", "sage"])
@pytest.mark.parametrize(
    ("parts", "layers", "hidden"), [(5, 2, 8), (5, 2, 4), (1, 3, 8), (1, 3, 4)]
)
def test_halo_gives_the_whole_graphs_logits_and_gradients(ops, model, parts, layers, hidden):
    architecture = plan_for(DATA, model, layers, hidden).architecture
    flat = architecture.initial_weights(0) + 0.05
    class_weights = np.linspace(0.5, 3, 5, dtype=np.float32)
    built, network = split(DATA, parts, "halo", model), Network(architecture, flat, ops)
    labels = {part.number: DATA.labels[part.vertices] for part in built}
    workload = Workload(network, built, labels, class_weights, Communicator())
    scores = workload.run(Step(validate=True, train=True))

    peer = Peer(architecture, flat)
    loss, val_loss = (peer.loss(subset, torch.from_numpy(class_weights)) for subset in (TRAIN, VAL))
    loss.backward()
    assert scores[:2].tolist() == pytest.approx([loss.item(), val_loss.item()], rel=1e-5)
    torch.testing.assert_close(network.flat_grads, peer.flat.grad)
    expected = peer.logits().detach().softmax(1)
    for output in infer(network, built):
        assert np.allclose(output.scores.probabilities, expected[output.scores.vertices], atol=1e-6)


def test_two_ranks_follow_pygs_loss_curve():
    weights = balanced_weights(DATA.labels, 5)
    plan = plan_for(DATA, class_weights=weights)
    fitted = fit(plan, split(DATA, 3), DATA.labels, ranks=2)
    peer = Peer(plan.architecture, plan.architecture.initial_weights(0))
    adam = torch.optim.Adam([peer.flat], plan.learning_rate, weight_decay=plan.weight_decay)
    for epoch in fitted.trainers[0].progress.history:
        adam.zero_grad()
        (loss := peer.loss(TRAIN, torch.from_numpy(weights))).backward()
        adam.step()
        assert epoch.loss == pytest.approx(loss.item(), rel=1e-5)
        assert epoch.val_loss == pytest.approx(peer.loss(VAL).item(), rel=1e-5)
    assert len(fitted.losses) == 12


@pytest.mark.parametrize("ops", [CpuOps(), Ops(torch.device("cpu"))], ids=["numba", "torch"])
def test_the_gradient_under_dropout_matches_finite_differences(ops):
    architecture = plan_for(DATA, "sage", layers=3).architecture
    built = split(DATA, 3, "ghost", "sage")
    network = Network(architecture, architecture.initial_weights(0) + 0.01, ops)
    workload = Workload(
        network, built, {p.number: DATA.labels[p.vertices] for p in built}, None, Communicator()
    )

    def loss_after(change):
        network.flat_weights += change
        return workload.run(Step(validate=False, train=True, dropout=0.5, seeds=(1,)))[0].item()

    loss_after(0)
    length = network.flat_grads.norm().item()
    step = network.flat_grads / length * 1e-3
    assert (loss_after(step) - loss_after(-2 * step)) / 2e-3 == pytest.approx(length, rel=0.01)
