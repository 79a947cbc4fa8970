import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphmill.engines.adjacency import Adjacency, gather
from graphmill.engines.blocks import equal_blocks, runs

RNG = np.random.default_rng(0)
ROWS, VERTICES = range(100, 500), 900


def of_dense(matrix):
    tails, heads = np.argwhere(matrix.T).astype(np.int32).T[::-1]
    batches = zip(np.array_split(tails + ROWS.start, 3), np.array_split(heads, 3), strict=True)
    return Adjacency.from_arcs(ROWS, list(batches))


def assert_rows(adjacency, matrix):
    assert_array_equal(adjacency.degrees, matrix.sum(axis=1))
    assert_array_equal(adjacency.targets, np.nonzero(matrix)[1])


def random_rows():
    """Some rows are empty, and some are full."""
    density = RNG.choice([0, 0.01, 0.6, 1], (len(ROWS), 1))
    return RNG.random((len(ROWS), VERTICES)) < density


def test_rows_are_those_of_a_dense_matrix():
    left, right, chosen = random_rows(), random_rows(), RNG.integers(len(ROWS), size=50)
    adjacency = of_dense(left)
    assert_rows(adjacency, left)
    assert_rows(adjacency.take(chosen), left[chosen])
    assert_rows(adjacency.where(right[left]), left & right)
    assert_rows(adjacency.union(of_dense(right)), left | right)
    loops = np.eye(len(ROWS), VERTICES, ROWS.start, dtype=bool)
    assert_rows(adjacency.with_loops(np.array(ROWS)), left | loops)


@pytest.mark.parametrize(("windows", "threads"), [(1, 1), (7, 1), (2, 3)])
def test_each_arc_meets_its_neighbours_row_once(windows, threads):
    matrix = random_rows()
    adjacency, found = of_dense(matrix), np.zeros((matrix.sum(), 2), np.int64)

    def visit(tile, window):
        found[tile.arcs] += np.column_stack([tile.rows, window[tile.far]])

    gather(adjacency, np.array_split(np.arange(VERTICES), windows), visit, threads)
    assert_array_equal(found, np.argwhere(matrix))


def test_runs_cover_the_rows_and_pass_their_size_by_at_most_a_row():
    costs = RNG.zipf(1.5, 1000).clip(max=500)
    found = runs(np.cumsum(costs), 300)
    assert [row for run in found for row in run] == list(range(1000))
    assert all(costs[run].sum() - costs[run.start] <= 300 for run in found)
    assert len(found) <= costs.sum() / 300 + 1


def test_equal_blocks_do_not_depend_on_the_blocks_given():
    rows = np.arange(46).reshape(23, 2)
    for cuts in ([], [0, 1, 1, 5, 22], range(23)):
        found = [block.tolist() for block in equal_blocks(np.split(rows, cuts), 5)]
        assert found == [rows[at : at + 5].tolist() for at in range(0, 23, 5)]
