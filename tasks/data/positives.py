"""Labels for a ranking: the positive class, and what a vertex without a label counts as."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.labels import UNUSED, Labels, stratified_splits
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.labels import Labelling, read_labels
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.plan import LabelPlan


def training_labels(context: Context, *, quiet: bool = False) -> Labelling:
    """The classes and the split as the plan's training sees them."""
    warn = None if quiet else context.warn
    return labels_under(context.plan.labels, context.graph, context.settings.seed, "train", warn)


def labels_under(
    settings: LabelPlan | None,
    loaded: StoredGraph,
    seed: int,
    stage: str,
    warn: Callable[[str], None] | None,
) -> Labelling:
    labelling = read_labels(loaded, seed)
    if settings is None or settings.positive is None:
        return labelling
    found = find_class(labelling.classes, settings.positive)
    if found is None:
        known = ", ".join(map(repr, labelling.names[:10])) + (", …" if labelling.names[10:] else "")
        raise InputError(f"--positive {settings.positive!r} is none of the labels: {known}")
    labelling = replace(labelling, positive=found)
    if not settings.changes_split(loaded):
        return labelling
    eligible, listed = candidates(loaded, labelling.sides), labelling.labels.classes >= 0
    if warn and (unused := int((listed & ~eligible).sum())):
        warn(
            f"{unused:,} of the {int(listed.sum()):,} labelled vertices have no edge, and take no "
            "part in training or its scores"
        )
    if not (eligible & (labelling.labels.classes == found)).any():
        raise InputError(f"{stage}: no vertex with the label {settings.positive!r} is on an edge")
    if settings.unlabelled == "negative":
        labelling = _one_vs_rest(labelling, eligible, seed)
    roles = np.where(eligible, labelling.labels.splits, np.int8(UNUSED))
    return replace(labelling, labels=Labels(labelling.labels.classes, roles), splits_changed=True)


def find_class(classes: pa.Array, name: str) -> int | None:
    """A flag is text, so `1` also names the label 1.0, `1.0` the label 1, and `true` True."""
    names = [str(label) for label in classes.to_pylist()]
    if name in names:
        return names.index(name)
    try:
        text = re.sub(r"\.0+$", "", name) if pa.types.is_integer(classes.type) else name
        wanted = pa.array([text]).cast(classes.type)
    except pa.ArrowException:
        return None
    found: int | None = pc.index_in(wanted, classes)[0].as_py()
    return found


def candidates(loaded: StoredGraph, sides: list[str] | None) -> NDArray[np.bool_]:
    """The vertices that a list of positives could have named: on its sides, and on some edge.

    One without an edge is in the graph only because it is listed, which gives its label away.
    """
    return on_an_edge(loaded) & loaded.on_sides(sides)


@held
def on_an_edge(loaded: StoredGraph) -> NDArray[np.bool_]:
    found = np.zeros(loaded.vertices, np.bool_)
    for src, dst in loaded.edge_batches():
        found[src] = found[dst] = True
    return found


def _one_vs_rest(labelling: Labelling, eligible: NDArray[np.bool_], seed: int) -> Labelling:
    assert labelling.positive is not None
    given = labelling.labels.classes
    classes, positive = two_classes(labelling.classes, labelling.positive)
    codes = np.where(given == labelling.positive, np.int32(positive), np.int32(1 - positive))
    codes[~eligible] = -1
    roles = stratified_splits(codes, seed)
    if (named := labelling.named_splits) is not None:
        roles = np.where((given >= 0) | (named != UNUSED), named, roles)
    return replace(labelling, classes=classes, labels=Labels(codes, roles), positive=positive)


def two_classes(classes: pa.Array, positive: int) -> tuple[pa.Array, int]:
    """The positive class and one for all else, in order, and where the positive one stands."""
    if len(classes) == 2:
        return classes, positive
    label = classes[positive].as_py()
    if len(classes) == 1 and isinstance(label, int | float) and label in (0, 1):
        return pa.array([0, 1]).cast(classes.type), int(label)
    names = sorted([str(label), f"not {label}"])
    return pa.array(names), names.index(str(label))
