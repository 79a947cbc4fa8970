"""The user's labels as class numbers, and the split: given, or else made from the seed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.gnn.labels import SPLITS, TRAIN, UNUSED, Labels, stratified_splits
from graphmill.tasks.data.graph import StoredGraph

# Every class is a column of the predictions.
_MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Labelling:
    """It holds a few bytes a vertex. The labels themselves are read when they are asked for."""

    classes: pa.Array
    """The distinct labels, sorted, in the user's type."""
    labels: Labels
    loaded: StoredGraph
    named_splits: NDArray[np.int8] | None
    """The split that the table names for each vertex, labelled or not, if it names any."""
    sides: list[str] | None
    """In a bipartite graph, those that have labels."""
    positive: int | None = None
    splits_changed: bool = False
    """Whether results show the splits that were used, in place of the table's."""

    @property
    def split_is_given(self) -> bool:
        return self.named_splits is not None

    @property
    def given(self) -> pa.ChunkedArray:
        return self.columns(range(self.loaded.vertices))["label"]

    @property
    def split(self) -> pa.ChunkedArray | pa.Array:
        return self.columns(range(self.loaded.vertices))["split"]

    def columns(self, vertices: range) -> dict[str, pa.ChunkedArray | pa.Array]:
        """The columns `label` and `split` of the results, for a range of the vertices."""
        columns = given_columns(self.loaded, vertices)
        if self.splits_changed or not self.split_is_given:
            roles = self.labels.splits[vertices.start : vertices.stop]
            columns["split"] = pa.array(SPLITS).take(pa.array(roles, mask=roles == UNUSED))
        return columns

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.classes.to_pylist()]

    def check(self) -> None:
        """Refuse labels that nothing can be learnt from."""
        seen = np.unique(self.labels.of_split(TRAIN))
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


def given_columns(loaded: StoredGraph, vertices: range) -> dict[str, pa.ChunkedArray]:
    """The label and split columns that the node table had, if any."""
    if "labels" not in loaded.tables:
        return {}
    table = loaded.table("labels").read(vertices)
    return dict(zip(table.column_names, map(_plain, table.columns), strict=True))


def read_labels(loaded: StoredGraph, seed: int) -> Labelling:
    table = loaded.table("labels")
    distinct = [_plain(batch["label"]).unique() for batch in table.batches(columns=["label"])]
    classes = pa.concat_arrays(distinct).drop_null().unique().sort()
    codes, named = np.empty(loaded.vertices, np.int32), np.full(loaded.vertices, UNUSED, np.int8)
    start, split_is_given = 0, False
    for batch in table.batches():
        rows = slice(start, start := start + len(batch))
        codes[rows] = pc.index_in(_plain(batch["label"]), classes).fill_null(-1).to_numpy()
        if "split" in batch.column_names and batch["split"].null_count < len(batch):
            split_is_given = True
            named[rows] = pc.index_in(batch["split"], pa.array(SPLITS)).fill_null(UNUSED).to_numpy()
    if split_is_given:
        roles = np.where(codes >= 0, named, np.int8(UNUSED))
    else:
        roles = stratified_splits(codes, seed)
    sides = None
    if loaded.bipartite:
        by_side = zip(("src", "dst"), np.split(codes, [loaded.side("dst").start]), strict=True)
        sides = [side for side, own in by_side if own.max(initial=-1) >= 0]
    named_splits = named if split_is_given else None
    return Labelling(classes, Labels(codes, roles), loaded, named_splits, sides)


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
