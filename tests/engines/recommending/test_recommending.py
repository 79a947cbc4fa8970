from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.distributed as dist
from scipy import optimize

from graphmill.engines.distributed.communicator import CPU, Communicator, new_group
from graphmill.engines.gnn import tiers
from graphmill.engines.recommending import filter_fitting
from graphmill.engines.recommending.batches import Sampler
from graphmill.engines.recommending.graph_filter import FilterWeights, GraphFilter
from graphmill.engines.recommending.interactions import hold_out, interactions
from graphmill.engines.recommending.records import EmbeddingPlan
from graphmill.engines.recommending.shortlists import Shortlists, best_first
from graphmill.engines.recommending.training import EmbeddingTrainer
from tests.support.tastes import tastes

EDGES = tastes()
MATRIX = interactions(EDGES.src.to_numpy(), EDGES.dst.to_numpy(), (150, 120))
OWNED = MATRIX.toarray() > 0


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def fit(ranks=1, dtype=torch.float32, matrix=MATRIX, **options):
    """The ranks' trainers, and their rows as one table."""
    plan = EmbeddingPlan(**{"dim": 8, "temperature": 0.2, "epochs": 4} | options)
    store, holdout = dist.HashStore(), hold_out(matrix, 0)

    def run(rank):
        group = new_group(store, rank, ranks, "127.0.0.1", CPU, 120) if ranks > 1 else None
        trainer = EmbeddingTrainer(plan, matrix, holdout, Communicator(group, CPU, dtype))
        trainer.fit()
        return trainer

    with ThreadPoolExecutor(ranks) as threads:
        trainers = list(threads.map(run, range(ranks)))
    rows = np.empty((matrix.shape[1], plan.dim), np.float32)
    for rank, trainer in enumerate(trainers):
        rows[rank::ranks] = np.vstack(list(trainer.blocks()))
    return trainers, rows


def test_the_latest_edges_are_held_out_and_a_repeat_counts_at_its_first_time():
    repeats = EDGES[EDGES.time == 0].assign(time=99)
    src, dst, time = np.vstack([EDGES, repeats]).T
    holdout = hold_out(interactions(src, dst, MATRIX.shape, time), seed=0)
    users, items = holdout.held.nonzero()
    latest = EDGES[EDGES.time.isin([10, 11])]
    assert {*zip(holdout.users[users], items, strict=True)} == {
        *zip(latest.src, latest.dst, strict=True)
    }
    assert ((holdout.train + holdout.held).toarray().astype(bool) == OWNED).all()
    assert holdout.train.multiply(holdout.held).nnz == 0


def test_an_edge_held_out_of_a_plain_graph_is_hidden_from_both_ends():
    src, dst, every = EDGES.src, EDGES.dst, np.arange(150)
    matrix = interactions(np.r_[src, dst, every], np.r_[dst, src, every], (150, 150))
    holdout = hold_out(matrix, seed=0, neighbourhoods=True)
    train, (rows, ends) = holdout.train.toarray() > 0, holdout.held.nonzero()
    assert (train == train.T).all()
    assert train.diagonal().all()
    assert len(ends) > 75
    assert not train[holdout.users[rows], ends].any()


def test_shortlists_over_blocks_equal_a_sort_with_ties_in_item_order():
    scores = np.random.default_rng(0).integers(9, size=OWNED.shape).astype(np.float32)
    best = Shortlists(MATRIX, 110)
    for user in range(0, 150, 64):
        for item in range(0, 120, 50):
            best.offer(scores[user : user + 64, item : item + 50].copy(), user, item)
    expected = np.argsort(-np.where(OWNED, -1, scores), kind="stable")[:, :110]
    expected[:, 108:] = -1
    assert (best_first(best.items, best.scores)[0] == expected).all()


def test_the_filter_is_its_polynomial():
    weights = FilterWeights(0.25, 0.75, 0.5, (1.0, -0.3, 0.05), 0.4)
    users, items = OWNED.sum(1), np.maximum(OWNED.sum(0), 1)
    hop = (OWNED.T * users**-0.75) @ OWNED * items**-0.5
    hop /= hop.sum() / OWNED.sum()
    polynomial = sum(w * np.linalg.matrix_power(hop, k + 1) for k, w in enumerate(weights.hops))
    expected = (OWNED * items**-0.25) @ polynomial * items**0.4
    found, scores = GraphFilter(MATRIX, MATRIX.T.tocsr(), weights).candidates(MATRIX, 10)
    np.testing.assert_allclose(scores, np.take_along_axis(expected, found, 1), 1e-4, 1e-5)
    best = np.sort(np.where(OWNED, -np.inf, expected))[:, -10:]
    np.testing.assert_allclose(np.sort(scores), best, 1e-4, 1e-5)


def test_the_smooth_ndcgs_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    items = rng.integers(-1, 9, (6, 15)).astype(np.int32)
    signals = rng.normal(size=(6, 15, 3)) * (items >= 0)[..., None]
    data = signals, rng.random((6, 15), np.float32), items, items > 6, rng.random(6)
    point, grad = rng.normal(size=4), np.zeros(4)
    filter_fitting._smooth_ndcg(point, *data, grad)
    numeric = optimize.approx_fprime(point, lambda p: filter_fitting._smooth_ndcg(p, *data, 0 * p))
    np.testing.assert_allclose(grad, numeric, atol=1e-5)


def test_a_step_has_autograds_gradient_and_masks_the_users_own_items():
    trainer = EmbeddingTrainer(EmbeddingPlan(8, 0.2, 1), MATRIX, None, Communicator())
    batch = next(Sampler(MATRIX, 8, seed=0).epoch(0))
    rows = trainer.table.rows.read(batch.items).requires_grad_()
    bags = np.split(batch.bags.members, batch.bags.offsets[1:-1])
    count, loss, masked = len(batch.negative_bias), 0, []
    for context, targets in zip(bags[: len(bags) // 2], bags[len(bags) // 2 :], strict=True):
        assert OWNED[:, batch.items[np.r_[context, targets]]].sum(1).max() == 12
        assert not {*context} & {*targets}
        user = torch.nn.functional.normalize(rows[context].sum(0), dim=0)
        logits = rows[:count] @ user / 0.2 + torch.from_numpy(batch.negative_bias)
        masked.append(np.isin(np.arange(count), context))
        loss += logits[~masked[-1]].logsumexp(0) - (rows[targets] @ user).mean() / 0.2
    assert sorted(batch.masked) == np.flatnonzero(masked).tolist()
    found, grads = trainer._gradients(batch, rows.detach())
    torch.testing.assert_close(found, loss)
    torch.testing.assert_close(grads / 0.2, torch.autograd.grad(loss, rows)[0])


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_tiers_size_changes_nothing_and_it_holds_the_hot_rows(ranks, monkeypatch):
    monkeypatch.setattr(tiers, "_WINDOW_BYTES", 16_000)
    rng = np.random.default_rng(0)
    items = rng.permutation(6000)[(rng.random(9000) ** 4 * 6000).astype(int)]
    skewed = interactions(rng.integers(900, size=9000), items, (900, 6000))
    (trainers, rows), *others = (fit(ranks, matrix=skewed, epochs=2, cache=c) for c in (0.1, 0, 1))
    for _, other in others:
        assert (rows == other).all()
    reads = np.sort(np.concatenate([trainer.table.reads for trainer in trainers]))
    hits = sum(trainer.table.counts.hits for trainer in trainers)
    assert hits + sum(trainer.table.counts.misses for trainer in trainers) == reads.sum()
    assert hits >= 0.9 * reads[-600:].sum() > 0.25 * reads.sum()


def test_ranks_take_the_steps_of_one_and_bfloat16_halves_the_rows_sent():
    ([one], rows), (three, shared) = fit(), fit(3)
    np.testing.assert_allclose(shared, rows, atol=2e-3)
    assert three[0].history.losses == pytest.approx(one.history.losses, rel=1e-4)
    assert three[0].history.ndcgs == pytest.approx(one.history.ndcgs, abs=1e-3)
    assert one.history.losses[-1] < one.history.losses[0]
    halved, _ = fit(3, torch.bfloat16)
    assert halved[0].history.losses == pytest.approx(one.history.losses, rel=0.02)
    for name in ("embedding rows", "embedding gradients"):
        assert 2 * halved[0].comm.traffic[name].sent_bytes == three[0].comm.traffic[name].sent_bytes


def test_a_rank_may_have_no_user_in_a_step():
    few = MATRIX[:10]
    np.testing.assert_allclose(fit(2, matrix=few)[1], fit(matrix=few)[1], atol=2e-3)
