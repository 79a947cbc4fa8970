import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.gnn_common import fit, on_ranks
from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.embeddings import EmbeddingOptions
from graphmill.engines.gnn.labels import (
    TEST,
    TRAIN,
    UNUSED,
    VAL,
    Labels,
    accuracy,
    balanced_weights,
)
from graphmill.engines.gnn.ops import CpuOps
from graphmill.engines.graph import Graph
from graphmill.storage.files import Location
from tests.engines.gnn.support import plan_for, planted, split

DATA = planted()


def score(fitted, data=DATA, subset=TEST):
    return accuracy(data.labels, fitted.probabilities.argmax(1), subset)


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_the_loss_curve_does_not_depend_on_the_ranks(dropout):
    parts, plan = split(DATA, 5, "ghost"), plan_for(DATA, layers=3, dropout=dropout)
    one, two, three = (fit(plan, parts, DATA.labels, ranks=ranks) for ranks in (1, 2, 3))
    assert two.losses == pytest.approx(one.losses, rel=1e-5)
    assert three.losses == pytest.approx(one.losses, rel=1e-5)
    assert np.allclose(three.probabilities, one.probabilities, atol=1e-5)


def test_ghost_recovers_what_dropping_cut_edges_loses():
    data = planted(1500, noise=5, degree=10)
    plan = plan_for(data, epochs=40, hidden=16)
    whole, dropped, ghost = (
        score(fit(plan, split(data, parts, name), data.labels), data)
        for parts, name in ((1, "none"), (8, "none"), (8, "ghost"))
    )
    assert dropped < whole - 0.15
    assert ghost > whole - 0.02


@pytest.mark.parametrize("approximation", ["none", "sample", "summary", "ghost", "halo"])
@pytest.mark.parametrize("sync_every", [1, 3])
def test_parts_with_no_training_vertex_no_cut_edge_or_no_vertex_work(approximation, sync_every):
    # Part 1 has no training vertex, part 2 only the isolated one, and part 3 nothing.
    assignment = (DATA.labels.splits != TRAIN).astype(np.int32)
    assignment[-1] = 2
    parts = split(DATA, 4, approximation, "sage", assignment=assignment)
    dim = 0 if approximation == "summary" else 3
    table = EmbeddingOptions(120, cache=0.5, block_bytes=500) if dim else None
    plan = plan_for(DATA, "sage", 3, embedding_dim=dim, table=table, sync_every=sync_every)
    fitted = fit(plan, parts, DATA.labels, ranks=4)
    assert np.allclose(fitted.probabilities.sum(1), 1)
    assert fitted.losses[-1] < 0.8 * fitted.losses[0]


def test_a_graph_without_edges_trains_on_its_features():
    data = replace(planted(noise=0.1), graph=Graph.from_edges(120, [], []))
    assert score(fit(plan_for(data, epochs=40), split(data, 3, "ghost"), data.labels), data) > 0.9


def test_averaging_parameters_weights_ranks_by_their_training_vertices():
    assignment = (np.arange(120) >= 90).astype(np.int32)
    parts, plan = split(DATA, 2, assignment=assignment), plan_for(DATA, epochs=4, sync_every=4)
    alone = [fit(plan, [part], DATA.labels).trainers[0].network.flat_weights for part in parts]
    shares = np.bincount(assignment[DATA.labels.splits == TRAIN]) / 72
    for trainer in fit(plan, parts, DATA.labels, ranks=2).trainers:
        expected = shares[0] * alone[0] + shares[1] * alone[1]
        torch.testing.assert_close(trainer.network.flat_weights, expected, atol=1e-5, rtol=1e-4)


def test_averaging_parameters_sends_less_and_validates_only_synchronised_weights():
    parts = split(DATA, 2)
    every, seldom = (
        fit(plan_for(DATA, epochs=10, sync_every=n), parts, DATA.labels, ranks=2) for n in (1, 4)
    )
    history = seldom.trainers[0].progress.history
    assert [epoch.epoch for epoch in history if epoch.val_loss] == [4, 8, 10]
    assert seldom.losses[0] == pytest.approx(every.losses[0])
    size = every.trainers[0].network.flat_weights.nbytes
    assert every.trainers[0].comm.traffic["gradients"].sent_bytes == 10 * size
    assert seldom.trainers[0].comm.traffic["parameters"].sent_bytes == 3 * size


def test_early_stopping_keeps_the_best_epochs_weights():
    plan = plan_for(DATA, epochs=5000, patience=7, learning_rate=0.1, hidden=32)
    fitted = fit(plan, split(DATA, 2), DATA.labels, ranks=2)
    progress = fitted.trainers[0].progress
    lowest = 1 + np.argmin([epoch.val_loss for epoch in progress.history])
    assert len(progress.history) == max(lowest, progress.best_epoch) + 7
    assert score(fitted, subset=VAL) == pytest.approx(max(e.val_accuracy for e in progress.history))
    shorter = fit(replace(plan, epochs=progress.best_epoch), split(DATA, 2), DATA.labels, ranks=2)
    assert (shorter.probabilities == fitted.probabilities).all()


def test_without_validation_vertices_the_last_epoch_is_kept():
    splits = np.where(DATA.labels.splits == VAL, UNUSED, DATA.labels.splits)
    fitted = fit(plan_for(DATA, patience=2), split(DATA, 2), Labels(DATA.labels.classes, splits))
    assert fitted.trainers[0].progress.best_epoch == len(fitted.losses) == 12


def test_class_weights_find_a_rare_class():
    data = planted(3000, classes=30, noise=4)
    labels = Labels((data.labels.classes == 0).astype(np.int32), data.labels.splits)
    data = replace(data, labels=labels)
    rare = (labels.classes == 1) & (labels.splits == TEST)

    def recall(weights):
        plan = plan_for(data, epochs=40, class_weights=weights)
        return fit(plan, split(data, 1), labels).probabilities[rare].argmax(1).mean()

    assert recall(None) < 0.3 < 0.6 < recall(balanced_weights(labels, 2))


class Killed(Exception):
    pass


def die_at(epoch):
    def on_epoch(done):
        if done.epoch == epoch:
            raise Killed

    return on_epoch


@pytest.mark.parametrize(("dim", "sync_every", "resumed"), [(0, 1, 9), (4, 1, 9), (4, 2, 8)])
def test_a_resumed_run_is_the_uninterrupted_one(tmp_path, dim, sync_every, resumed):
    table = EmbeddingOptions(120, cache=0.3, block_bytes=700) if dim else None
    options = {"dropout": 0.5, "checkpoint_every": 3, "sync_every": sync_every, "epochs": 16}
    plan = plan_for(DATA, embedding_dim=dim, table=table, learning_rate=0.3, **options)
    run = {"plan": plan, "parts": split(DATA, 3, "ghost"), "labels": DATA.labels, "ranks": 2}
    store = Location.of(tmp_path)
    with pytest.raises(Killed):
        fit(**run, store=store, on_epoch=die_at(10))
    assert len(store.children()) == 2
    again, straight = fit(**run, store=store), fit(**run)
    assert again.trainers[1].resumed_from == resumed
    assert again.losses == straight.losses
    assert (again.probabilities == straight.probabilities).all()
    assert again.trainers[0].comm.traffic["scores"] == straight.trainers[0].comm.traffic["scores"]


def test_one_damaged_checkpoint_sends_every_rank_back_to_the_start(tmp_path):
    run = {"plan": plan_for(DATA), "parts": split(DATA, 2), "labels": DATA.labels, "ranks": 2}
    store = Location.of(tmp_path)
    straight = fit(**run, store=store)
    file = tmp_path / store.children()[1]
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    again = fit(**run, store=store)
    assert [trainer.resumed_from for trainer in again.trainers] == [0, 0]
    assert again.trainers[1].checkpointer.damaged == [file.name]
    assert again.losses == straight.losses


def test_divergence_is_refused_with_its_remedy():
    with pytest.raises(Refusal, match="lower the learning rate"):
        fit(plan_for(DATA, learning_rate=1e30), split(DATA, 2), DATA.labels, ranks=2)


def test_bfloat16_on_the_wire_is_summed_in_float32():
    # In bfloat16, 256 + 1 is 256: adding in that format would lose both ones.
    def add(comm):
        return comm.all_reduce(torch.full((7,), [256.0, 1.0, 1.0][comm.rank])).tolist()

    assert on_ranks(3, add, "bf16") == [[258] * 7] * 3


def test_bfloat16_on_the_wire_halves_the_bytes_and_keeps_the_curve():
    plan = plan_for(DATA, embedding_dim=4, table=EmbeddingOptions(120))
    wide, narrow = (
        fit(plan, split(DATA, 4), DATA.labels, ranks=2, wire=w) for w in ("fp32", "bf16")
    )
    assert wide.sent("all-to-all") == 2 * narrow.sent("all-to-all") > 0
    flows = [fitted.trainers[0].comm.traffic["gradients"] for fitted in (wide, narrow)]
    assert flows[0].sent_bytes == 2 * flows[1].sent_bytes
    assert narrow.losses != wide.losses
    assert narrow.losses == pytest.approx(wide.losses, rel=0.01)
    assert torch.equal(*(trainer.network.flat_weights for trainer in narrow.trainers))


def test_bfloat16_compute_halves_the_rows_and_keeps_the_curve():
    plan, parts = plan_for(DATA, "sage"), split(DATA, 2, model="sage")
    wide, narrow = (fit(plan, parts, DATA.labels, ops=CpuOps(1, p)) for p in ("fp32", "bf16"))
    assert narrow.losses != wide.losses
    assert narrow.losses == pytest.approx(wide.losses, rel=0.02)
    assert narrow.trainers[0].data_bytes < 0.8 * wide.trainers[0].data_bytes


def test_the_engine_needs_no_arrow_dask_or_pydantic():
    banned = "dict.fromkeys(['pyarrow', 'dask', 'distributed', 'pydantic', 'pymetis', 'fsspec'])"
    modules = "approximations, features, inference, training"
    code = f"import sys; sys.modules |= {banned}; from graphmill.engines.gnn import {modules}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
