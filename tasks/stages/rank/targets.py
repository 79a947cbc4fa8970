"""What rank learns from: one class against the rest, and splits that can train and choose."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.labels import SPLITS, TEST, TRAIN, UNUSED, VAL, stratified_splits
from graphmill.engines.ranking.selection import Flags
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.labels import Labelling, read_labels
from graphmill.tasks.data.positives import find_class, labels_under, two_classes
from graphmill.tasks.data.ranker.labels import known_positives
from graphmill.tasks.runtime.plan import LabelPlan
from graphmill.tasks.runtime.settings import Settings


@dataclass(frozen=True)
class Targets:
    classes: pa.Array
    positive: int
    sides: list[str] | None
    is_positive: Flags
    train: Flags
    val: Flags
    test: Flags
    known: Flags
    # The columns `label` and `split` of the results.
    given: dict[str, pa.Array | pa.ChunkedArray]


def read_targets(
    graph: StoredGraph, settings: Settings, warn: Callable[[str], None] | None = None
) -> Targets:
    if not graph.labelled:
        raise InputError(
            "rank: the graph has no labels; give a table with --nodes, and name its column with "
            "--label-column, or label a bare list of ids with --default-label"
        )
    own = settings.rank
    labelling = labels_under(
        LabelPlan(own.positive, own.unlabelled), graph, settings.seed, "rank", warn
    )
    assert labelling.positive is not None
    assert own.positive is not None
    as_given, roles = read_labels(graph, settings.seed), labelling.labels.splits.copy()
    if as_given.split_is_given:
        # Split apart from the labelled vertices, so that no test label decides who trains.
        free = (
            (roles != UNUSED) & (as_given.labels.classes < 0) & np.asarray(as_given.split.is_null())
        )
        roles[free] = stratified_splits(np.where(free, 0, -1), settings.seed)[free]
    is_positive = labelling.labels.classes == labelling.positive
    _require_both_classes(labelling, is_positive, roles)
    listed = as_given.labels.classes == find_class(as_given.classes, own.positive)
    split = pa.array(SPLITS).take(pa.array(roles, mask=roles == UNUSED))
    return Targets(
        *two_classes(labelling.classes, labelling.positive),
        labelling.sides,
        is_positive,
        roles == TRAIN,
        roles == VAL,
        roles == TEST,
        known_positives(as_given, listed),
        {"label": labelling.given, "split": split},
    )


def _require_both_classes(
    labelling: Labelling, is_positive: Flags, roles: NDArray[np.int8]
) -> None:
    assert labelling.positive is not None
    name = labelling.names[labelling.positive]
    if len(labelling.classes) == 1:
        raise InputError(
            f"rank: there is only one class: every labelled vertex has the label {name!r}; for a "
            "list of known positives, give --unlabelled negative"
        )
    remedy = "change the split column" if labelling.split_is_given else "label more vertices"
    for role, split, need in ((TRAIN, "training", "learn"), (VAL, "validation", "choose a model")):
        members = is_positive[roles == role]
        if not members.any():
            lack = f"no vertex with the label {name!r}"
        elif members.all():
            lack = f"only one class, {name!r}"
        else:
            continue
        raise InputError(
            f"rank: the {split} split ({SPLITS[role]!r}) has {lack}, so it cannot {need}; {remedy}"
        )
