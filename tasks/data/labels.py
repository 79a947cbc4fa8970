"""The user's labels as class numbers, and the split: given, or else made from the seed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.labels import SPLITS, TRAIN, UNUSED, Labels, stratified_splits
from graphmill.tasks.data.graph import StoredGraph

# Every class is a column of the predictions.
_MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Labelling:
    classes: pa.Array
    """The distinct labels, sorted, in the user's type."""
    labels: Labels
    given: pa.ChunkedArray
    split: pa.ChunkedArray | pa.Array
    split_is_given: bool
    sides: list[str] | None
    """In a bipartite graph, those that have labels."""
    positive: int | None = None

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.classes.to_pylist()]

    def check(self) -> None:
        """Refuse labels that nothing can be learnt from."""
        seen = np.unique(self.labels.classes[self.labels.splits == TRAIN])
        if not len(seen):
            raise InputError("train: no labelled vertex has the split 'train'")
        if len(seen) == 1:
            who = "labelled" if len(self.classes) == 1 else "training"
            raise InputError(
                f"train: there is only one class: every {who} vertex has the label "
                f"{self.names[seen[0]]!r}, and a classifier needs at least two classes; for a "
                "list of known positives, give --positive with --unlabelled negative"
            )
        if len(self.classes) > _MAX_CLASSES:
            raise InputError(
                f"train: the labels have {len(self.classes):,} distinct values, and at most "
                f"{_MAX_CLASSES:,} classes are supported; is the label column an id or an amount?"
            )


def read_labels(loaded: StoredGraph, seed: int) -> Labelling:
    table = loaded.read("labels")
    given = table["label"]
    if pa.types.is_dictionary(given.type):
        given = given.cast(given.type.value_type)
    classes = given.drop_null().unique().sort()
    codes = pc.index_in(given, classes).fill_null(-1).to_numpy()
    split_is_given = "split" in table.column_names and table["split"].null_count < len(table)
    if split_is_given:
        split = table["split"]
        named = pc.index_in(split, pa.array(SPLITS)).fill_null(UNUSED).to_numpy()
        roles = np.where(codes >= 0, named, UNUSED).astype(np.int8)
    else:
        roles = stratified_splits(codes, seed)
        split = pa.array(SPLITS).take(pa.array(roles, mask=roles == UNUSED))
    sides = None
    if loaded.bipartite:
        sides = loaded.ids()["side"].filter(given.is_valid()).unique().to_pylist()
    return Labelling(classes, Labels(codes, roles), given, split, split_is_given, sides)
