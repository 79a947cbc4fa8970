import numpy as np
import pytest
import torch
from scipy import sparse

from graphmill.engines.gnn.ops import CpuOps, Ops

EACH = pytest.mark.parametrize("ops", [CpuOps(3), Ops(torch.device("cpu"))], ids=["numba", "torch"])


@EACH
def test_sparse_products_match_scipy_at_every_width(ops):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((300, 200), density=0.1, format="lil", dtype=np.float32, rng=rng)
    matrix[[0, 150, 299]] = 0
    prepared = ops.to_sparse(matrix.tocsr())
    for width in [*range(1, 35), 63, 64, 65, 80, 153]:
        x = rng.standard_normal((200, width), np.float32)
        expected = matrix @ x
        assert np.allclose(ops.spmm(prepared, torch.from_numpy(x)), expected, atol=1e-5)
        guarded = torch.ones(302, width)
        ops.spmm(prepared, torch.from_numpy(x), guarded[1:-1])
        assert np.allclose(guarded[1:-1], expected + 1, atol=1e-5)
        assert (guarded[[0, -1]] == 1).all()


@EACH
def test_dropout_is_unbiased_repeatable_and_fresh_each_step(ops):
    def mask(*seeds):
        values = torch.ones(10_000, 64)
        ops.dropout(values, 0.3, *seeds)
        return values.numpy()

    first = mask(0, 1)
    assert np.unique(first) == pytest.approx([0, 1 / 0.7])
    assert np.abs(first.mean(0) - 1).max() < 0.03
    assert (first == mask(0, 1)).all()
    others = mask(0, 2), np.roll(first, 1, 0), np.roll(first, 1, 1)
    assert all(abs(np.corrcoef(first.ravel(), o.ravel())[0, 1]) < 0.006 for o in others)


def test_dropout_does_not_depend_on_the_threads():
    one, three = torch.ones(2, 20_000, 64)
    CpuOps(1).dropout(one, 0.5, 7)
    CpuOps(3).dropout(three, 0.5, 7)
    assert torch.equal(one, three)
