"""Parts in blocks give what whole parts do."""

import numpy as np
import pytest

from benchmarks.gnn_common import fit
from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.labels import TRAIN, UNUSED, Labels, balanced_weights
from graphmill.engines.gnn.spill import Spill
from graphmill.engines.gnn.streams import slabs_of
from tests.engines.gnn.support import plan_for, planted, split

DATA = planted(150, degree=4)
# Few labels, so that each hop from the training vertices reaches new rows.
SPARSE = Labels(
    DATA.labels.classes, np.where(np.arange(150) % 7 < 2, DATA.labels.splits, UNUSED).astype("i1")
)
TINY = 3000


def assert_same(streamed, whole):
    for name in ("loss", "val_loss", "val_accuracy", "val_average_precision"):
        ours, theirs = (
            [getattr(epoch, name) or 0 for epoch in each.trainers[0].progress.history]
            for each in (streamed, whole)
        )
        assert ours == pytest.approx(theirs, rel=1e-4)
    assert np.allclose(streamed.probabilities, whole.probabilities, atol=1e-4)


# With 2 hidden units there are more classes, so the last layer aggregates before it projects.
@pytest.mark.parametrize(
    ("model", "layers", "hidden", "approximation", "ranks"),
    [
        ("gcn", 2, 8, "ghost", 1),
        ("gcn", 3, 2, "halo", 2),
        ("sage", 2, 2, "sample", 3),
        ("sage", 3, 16, "summary", 4),
        ("sage", 3, 2, "none", 1),
    ],
)
def test_streamed_training_has_the_same_curves_and_scores(
    model, layers, hidden, approximation, ranks
):
    parts = split(DATA, 4, approximation, model)
    weights = balanced_weights(SPARSE, 3)
    plan = plan_for(
        DATA, model, layers, hidden, epochs=4, dropout=0.5, class_weights=weights, positive=1
    )
    streamed = fit(plan, parts, SPARSE, ranks=ranks, room=TINY)
    assert_same(streamed, fit(plan, parts, SPARSE))
    blocked = streamed.trainers[0].workload.parts
    assert len(blocked.operator[TRAIN].panels) > len(parts) // ranks
    assert blocked.spill.spilled > blocked.spill.kept


@pytest.mark.parametrize("approximation", ["ghost", "refresh"])
def test_parts_with_no_training_vertex_no_cut_edge_or_no_vertex_stream(approximation):
    assignment = (DATA.labels.splits != TRAIN).astype(np.int32)
    assignment[-1] = 2
    parts = split(DATA, 4, approximation, "sage", assignment=assignment)
    plan, refresh = plan_for(DATA, "sage", 3, epochs=3, dropout=0.2), approximation == "refresh"
    streamed = fit(plan, parts, DATA.labels, ranks=4, refresh=refresh, room=TINY)
    assert_same(streamed, fit(plan, parts, DATA.labels, refresh=refresh))


def test_slabs_hold_every_entry_once_within_their_row_limit():
    rows = np.array([0, 0, 1, 7, 7, 8, 9, 30], np.int32)
    columns, weights = np.arange(8, dtype=np.int32), np.arange(1, 9, dtype=np.float32)
    dense = np.zeros((31, 8))
    for slab in slabs_of(rows, columns, weights, 8, 2):
        assert slab.matrix.shape[0] <= 2
        dense[slab.rows] += slab.matrix.toarray()
    assert dense[rows, columns].tolist() == weights.tolist()
    assert dense.sum() == weights.sum()


def test_a_spill_folder_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(Refusal, match=r"gone \(No such file.*--spill-dir"):
        Spill(0, str(tmp_path / "gone")).put(np.ones(3))
