"""`refresh` against dense formulas on the whole graph."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.gnn_common import fit
from graphmill.engines.gnn.labels import TEST, TRAIN, VAL, accuracy
from graphmill.engines.gnn.network import named_views
from graphmill.engines.gnn.ops import CpuOps, Ops
from graphmill.storage.files import Location
from tests.engines.gnn.support import adjacency, operator, plan_for, planted, split

DATA = planted()
CLASSES = torch.from_numpy(DATA.labels.classes).long()


def dense_logits(weights, model, aggregate):
    """`aggregate(layer, values)` stands for the operator in the layers after the first."""
    x = torch.from_numpy(DATA.features)
    first = torch.from_numpy(operator(adjacency(DATA.graph), model)).float() @ x
    out = torch.cat([first, x], 1) if model == "sage" else first
    out = out @ weights["weight0"] + weights["bias0"]
    for layer in range(1, len(weights) // 2):
        hidden, branches = out.relu(), weights[f"weight{layer}"]
        out = aggregate(layer, hidden @ branches[0]) + weights[f"bias{layer}"]
        if model == "sage":
            out = out + hidden @ branches[1]
    return out


def loss_of(logits, role):
    chosen = torch.from_numpy(DATA.labels.splits == role)
    return torch.nn.functional.cross_entropy(logits[chosen], CLASSES[chosen])


@pytest.mark.parametrize(
    ("model", "layers", "hidden", "ranks", "room"),
    [
        ("gcn", 2, 8, 1, None),
        ("gcn", 3, 2, 2, 3000),
        ("sage", 2, 2, 3, None),
        ("sage", 3, 8, 4, 3000),
    ],
)
def test_validation_and_scores_are_the_whole_graphs(model, layers, hidden, ranks, room):
    plan = plan_for(DATA, model, layers, hidden, epochs=7, refresh_every=15, dropout=0.5)
    parts = split(DATA, 5, "refresh", model)
    assert sum(len(part.inputs) for part in parts) == 120
    fitted = fit(plan, parts, DATA.labels, ranks=ranks, refresh=True, room=room)
    whole = torch.from_numpy(operator(adjacency(DATA.graph), model)).float()
    trainer = fitted.trainers[0]
    logits = dense_logits(trainer.network.weights, model, lambda _, values: whole @ values)
    assert np.allclose(fitted.probabilities, logits.softmax(1), atol=1e-5)
    history = trainer.progress.history
    assert [epoch.epoch for epoch in history if epoch.val_loss] == [3, 6, 7]
    best = history[trainer.progress.best_epoch - 1]
    assert best.val_loss == pytest.approx(float(loss_of(logits, VAL)), rel=1e-5)
    alone = fit(plan, parts, DATA.labels, refresh=True)
    assert fitted.losses == pytest.approx(alone.losses, rel=1e-4)


@pytest.mark.parametrize(("model", "layers", "hidden"), [("gcn", 2, 2), ("sage", 3, 8)])
@pytest.mark.parametrize("ops", [CpuOps(), Ops(torch.device("cpu"))], ids=["numba", "torch"])
def test_refreshing_every_step_is_training_on_one_part(model, layers, hidden, ops):
    plan = plan_for(DATA, model, layers, hidden, epochs=6, refresh_every=1)
    parts = split(DATA, 5, "refresh", model)
    refreshed = fit(plan, parts, DATA.labels, ranks=2, refresh=True, ops=ops)
    whole = fit(plan, split(DATA, 1, "none", model), DATA.labels)
    assert refreshed.losses == pytest.approx(whole.losses, rel=1e-4)
    assert np.allclose(refreshed.probabilities, whole.probabilities, atol=1e-4)


def test_steps_between_exchanges_use_the_scaled_part_and_both_corrections():
    plan, parts = plan_for(DATA, epochs=7, refresh_every=20), split(DATA, 5, "refresh")
    home = np.empty(120, int)
    for part in parts:
        home[part.vertices] = part.number
    whole = torch.from_numpy(operator(adjacency(DATA.graph), "gcn")).float()
    local = whole * torch.from_numpy(home[:, None] == home)
    scaled = local * (whole.sum(1) / local.sum(1))[:, None]
    flat = torch.tensor(plan.architecture.initial_weights(0), requires_grad=True)
    optimiser = torch.optim.Adam([flat], plan.learning_rate, weight_decay=plan.weight_decay)
    losses, kept = [], {}

    def aggregate(_, values):
        if len(losses) % 4 == 0:
            kept["rows"] = (whole - scaled) @ values.detach()
        kept["values"] = values
        return scaled @ values + kept["rows"]

    for step in range(7):
        logits = dense_logits(named_views(plan.architecture, flat), "gcn", aggregate)
        loss = loss_of(logits, TRAIN)
        if step % 4 == 0:
            kept["grads"] = (whole - scaled).T @ torch.autograd.grad(
                loss, logits, retain_graph=True
            )[0]
        optimiser.zero_grad()
        (loss + (kept["grads"] * kept["values"]).sum()).backward()
        optimiser.step()
        losses.append(loss.item())
    assert fit(plan, parts, DATA.labels, refresh=True).losses == pytest.approx(losses, rel=1e-4)


@pytest.mark.parametrize(
    ("refresh_every", "sync_every", "expected"),
    [
        (10, 1, [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 30, 33]),
        (7, 3, [3, 6, 9, 12, 18, 27, 33]),
    ],
)
def test_the_first_two_periods_have_more_exchanges(refresh_every, sync_every, expected):
    plan = plan_for(DATA, epochs=33, refresh_every=refresh_every, sync_every=sync_every)
    fitted = fit(plan, split(DATA, 2, "refresh"), DATA.labels, refresh=True)
    assert [e.epoch for e in fitted.trainers[0].progress.history if e.val_loss] == expected


def test_each_exchange_sends_every_needed_row_once():
    plan, parts = plan_for(DATA, epochs=7, refresh_every=15), split(DATA, 2, "refresh")
    crossing = adjacency(DATA.graph)[np.ix_(parts[0].vertices, parts[1].vertices)]
    rows = crossing.any(0).sum() + crossing.any(1).sum()
    fitted = fit(plan, parts, DATA.labels, ranks=2, refresh=True)
    # Rows go before steps 0, 3 and 6 and after the last, and gradients return in those three.
    assert fitted.sent("all-to-all") == (4 + 3) * rows * 3 * 4


@pytest.mark.parametrize("sync_every", [1, 2])
def test_a_resumed_run_repeats_the_whole_one(tmp_path, sync_every):
    plan = plan_for(DATA, "sage", 3, epochs=13, dropout=0.5, refresh_every=3, sync_every=sync_every)
    plan, parts = replace(plan, checkpoint_every=5), split(DATA, 4, "refresh", "sage")
    options = {"ranks": 2, "refresh": True, "store": Location.of(str(tmp_path))}

    def stop(epoch):
        if epoch.epoch > 8:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fit(plan, parts, DATA.labels, on_epoch=stop, **options)
    resumed = fit(plan, parts, DATA.labels, **options)
    whole = fit(plan, parts, DATA.labels, ranks=2, refresh=True)
    assert resumed.trainers[0].resumed_from == (5 if sync_every == 1 else 6)
    assert resumed.losses == whole.losses
    assert np.array_equal(resumed.probabilities, whole.probabilities)
    assert resumed.trainers[0].comm.traffic == whole.trainers[0].comm.traffic


def test_refresh_recovers_what_dropping_cut_edges_loses():
    data = planted(1500, noise=5, degree=10)
    plan = plan_for(data, epochs=40, hidden=16, dropout=0.5)

    def score(count, name):
        fitted = fit(plan, split(data, count, name), data.labels, refresh=name == "refresh")
        return accuracy(data.labels, fitted.probabilities.argmax(1), TEST)

    assert score(8, "none") + 0.13 < score(1, "none") - 0.02 < score(8, "refresh")
