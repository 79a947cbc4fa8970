from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from benchmarks.gnn_common import fit, on_ranks
from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.errors import Refusal
from graphmill.engines.gnn import embeddings, tiers
from graphmill.engines.gnn.embeddings import EmbeddingOptions, EmbeddingTable
from graphmill.engines.gnn.labels import TEST, TRAIN, accuracy
from graphmill.engines.gnn.network import named_views
from graphmill.engines.gnn.ops import CpuOps
from graphmill.engines.gnn.records import TierCounts
from graphmill.engines.gnn.tiers import TieredRows
from graphmill.engines.gnn.training import Trainer
from graphmill.storage.files import Location
from tests.engines.gnn.support import adjacency, operator, plan_for, planted, split

DATA, DIM = planted(), 5
CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)


def plan_with(data=DATA, **options):
    table = EmbeddingOptions(data.graph.vertices, block_bytes=600, **options)
    return plan_for(data, embedding_dim=DIM, table=table)


def whole_table(tables: list[EmbeddingTable]):
    rows = np.full((120, DIM), np.nan, np.float32)
    for table in tables:
        for vertices, block in table.blocks():
            rows[vertices] = block
    return rows


@pytest.mark.parametrize("width", [0, 6], ids=["alone", "beside features"])
def test_a_sharded_table_trains_like_a_plain_one(width):
    data = replace(DATA, features=DATA.features[:, :width])
    plan = plan_with(data)
    fitted = fit(plan, split(data, 5), data.labels, ranks=2)

    start = Trainer(plan, split(data, 1), {0: data.labels}, Communicator(), CpuOps())
    table = torch.tensor(whole_table([start.table]), requires_grad=True)
    flat, adagrad_sums = start.network.flat_weights.clone().requires_grad_(), torch.zeros(120, 1)
    adam = torch.optim.Adam([flat], plan.learning_rate, weight_decay=plan.weight_decay)
    weights = torch.tensor(operator(adjacency(data.graph), "gcn"), dtype=torch.float32)
    chosen, classes = data.labels.splits == TRAIN, torch.tensor(data.labels.classes).long()
    losses, tables = [], []
    for _ in range(plan.epochs):
        named = named_views(plan.architecture, flat)
        mixed = torch.from_numpy(data.features) @ named["weight0"] + table @ named["projection"]
        hidden = (weights @ mixed + named["bias0"]).relu()
        logits = weights @ hidden @ named["weight1"][0] + named["bias1"]
        loss = torch.nn.functional.cross_entropy(logits[chosen], classes[chosen])
        flat.grad, grad = torch.autograd.grad(loss, [flat, table])
        adam.step()
        adagrad_sums += grad.square().mean(1, keepdim=True)
        table.data -= plan.table.learning_rate * grad / adagrad_sums.sqrt().clamp(min=1e-30)
        losses.append(loss.item())
        tables.append(table.detach().clone())
    assert fitted.losses == pytest.approx(losses, rel=1e-5)
    best = tables[fitted.trainers[0].progress.best_epoch - 1]
    assert np.allclose(whole_table([t.table for t in fitted.trainers]), best, atol=1e-4)


def test_a_small_cache_changes_nothing_but_where_rows_are_read():
    parts = split(DATA, 4)
    cached, plain = (fit(plan_with(cache=c), parts, DATA.labels, ranks=4) for c in (0.1, 1))
    assert cached.losses == plain.losses
    assert (cached.probabilities == plain.probabilities).all()
    table = cached.trainers[0].table
    assert table.rows.fast.shape == (3, DIM)
    assert table.best.fast.numel() == 0
    assert 0.11 < table.counts.hits / (table.counts.hits + table.counts.misses) < 0.2
    assert table.counts.slow_bytes > table.counts.misses * DIM * 4
    assert plain.trainers[0].table.counts.slow_bytes == 0


def test_a_row_travels_once_to_a_rank_however_many_of_its_parts_need_it():
    parts = split(DATA, 6, "ghost")
    fitted = fit(plan_with(), parts, DATA.labels, ranks=2)
    theirs = np.concatenate([part.vertices for part in parts[1::2]])
    mine = np.concatenate([part.vertices for part in parts[::2]])
    needed = adjacency(DATA.graph)[np.ix_(theirs, mine)].any(0).sum()
    # The last pass only validates.
    assert fitted.trainers[0].comm.traffic["embedding rows"].sent_bytes == 13 * needed * DIM * 4
    assert (
        fitted.trainers[1].comm.traffic["embedding gradients"].sent_bytes == 12 * needed * DIM * 4
    )


def test_a_row_that_no_training_vertex_reaches_is_never_written():
    splits = DATA.labels.splits.copy()
    splits[-1] = TEST
    labels = replace(DATA.labels, splits=splits)
    before = whole_table(
        [Trainer(plan_with(), split(DATA, 1), {0: labels}, Communicator(), CpuOps()).table]
    )
    after = whole_table([fit(plan_with(), split(DATA, 2), labels).trainers[0].table])
    assert (before != after).any(1).sum() > 110
    assert (before[-1] == after[-1]).all()


@pytest.mark.parametrize("approximation", ["sample", "ghost", "halo"])
def test_embeddings_learn_a_graph_that_has_no_features(approximation):
    data = planted(600, width=0, degree=16)
    plan = plan_for(data, embedding_dim=16, table=EmbeddingOptions(600), epochs=30)
    fitted = fit(plan, split(data, 2, approximation), data.labels, ranks=2)
    assert accuracy(data.labels, fitted.probabilities.argmax(1), TEST) > 0.9


def test_tiered_rows_behave_like_one_array(tmp_path):
    rng, counts = np.random.default_rng(0), TierCounts()
    hot, plain = rng.random(5000) < 0.2, torch.zeros(5000, 300)
    rows = TieredRows(hot, 300, CPU, str(tmp_path))
    rows.write(np.arange(5000), plain)
    for _ in range(5):
        slots = rng.choice(5000, 700, replace=False)
        plain[slots] = torch.rand(700, 300)
        rows.write(slots, plain[slots])
    slots = rng.integers(5000, size=9000)
    assert torch.equal(rows.read(slots, counts), plain[slots])
    assert counts == TierCounts(hot[slots].sum(), (~hot[slots]).sum(), (~hot[slots]).sum() * 1200)
    assert not list(tmp_path.iterdir())


class PretendCuda(TorchFunctionMode):
    """Puts what is meant for a GPU on the CPU, and records the size of what is pinned."""

    def __init__(self):
        super().__init__()
        self.pinned = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        def on_cpu(value):
            return CPU if isinstance(value, torch.device) else value

        options = {name: on_cpu(value) for name, value in (options or {}).items()}
        is_pinned = options.pop("pin_memory", False)
        result = function(*map(on_cpu, arguments), **options)
        if is_pinned:
            self.pinned.append(result.nbytes)
        return result


def test_beside_a_gpu_the_slow_tier_travels_through_small_pinned_buffers(monkeypatch):
    monkeypatch.setattr(tiers, "_WINDOW_BYTES", 1000)
    rng, plain = np.random.default_rng(0), torch.rand(500, 7)
    hot, slots = rng.random(500) < 0.2, rng.integers(500, size=900)
    with PretendCuda() as cuda:
        rows = TieredRows(hot, 7, CUDA)
        rows.write(np.arange(500), plain)
        assert torch.equal(rows.read(slots), plain[slots])
    assert max(cuda.pinned) <= 1000
    assert sum(cuda.pinned) == ((~hot).sum() + (~hot[slots]).sum()) * 7 * 4


def test_a_gpu_exchanges_larger_rounds_and_its_checkpoint_resumes_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "_GPU_BLOCKS_PER_ROUND", 3)
    plan, parts = replace(plan_with(cache=0.5), checkpoint_every=5), split(DATA, 4)
    straight, store = fit(plan, parts, DATA.labels, ranks=2), Location.of(tmp_path)

    def on_gpu(comm):
        ops, mine = CpuOps(), parts[comm.rank :: 2]
        ops.device, ops.synchronize = CUDA, lambda: None
        labels = {part.number: DATA.labels[part.vertices] for part in mine}
        with PretendCuda():
            trainer = Trainer(replace(plan, epochs=7), mine, labels, comm, ops, store)
            trainer.fit()
        return trainer.table.layout.rounds

    assert (on_ranks(2, on_gpu), straight.trainers[0].table.layout.rounds) == ([2, 2], 4)
    resumed = fit(plan, parts, DATA.labels, ranks=2, store=store)
    assert resumed.trainers[0].resumed_from == 5
    assert resumed.losses == pytest.approx(straight.losses, rel=1e-5)
    tables = (whole_table([each.table for each in run.trainers]) for run in (resumed, straight))
    assert np.allclose(*tables, atol=1e-5)


def test_a_missing_spill_folder_is_named(tmp_path):
    with pytest.raises(Refusal, match=r"absent.*spill_dir"):
        TieredRows(np.zeros(4, bool), 2, CPU, str(tmp_path / "absent"))
