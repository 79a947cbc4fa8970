"""Labels, the train/validation/test split, and classification metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats, Indices

SPLITS = ("train", "val", "test")
UNUSED, TRAIN, VAL, TEST = -1, 0, 1, 2
_DEALT = np.array([TRAIN, VAL, TEST, TRAIN, TRAIN], np.int8)
_BATCH = 1 << 18


@dataclass(frozen=True)
class Labels:
    """Each vertex's class (-1 for none) and split (TRAIN, VAL, TEST or UNUSED)."""

    classes: Indices
    splits: NDArray[np.int8]

    def __getitem__(self, vertices: NDArray[np.integer] | slice) -> "Labels":
        return Labels(self.classes[vertices], self.splits[vertices])

    def of_split(self, split: int) -> Indices:
        """The classes of a split's vertices."""
        chosen: Indices = self.classes[self.splits == split]
        return chosen


def stratified_splits(classes: Indices, seed: int) -> NDArray[np.int8]:
    """60/20/20 within every class. Even the smallest class gets a training vertex."""
    order = np.arange(len(classes), dtype=np.int32)[classes >= 0]
    np.random.default_rng([seed, len(classes)]).shuffle(order)
    splits = np.full(len(classes), UNUSED, np.int8)
    dealt = np.zeros(int(classes.max(initial=0)) + 1, np.int64)
    # In batches, because sorting all vertices at once takes 40 bytes for each.
    for start in range(0, len(order), _BATCH):
        batch = order[start : start + _BATCH]
        batch = batch[np.argsort(classes[batch], kind="stable")]
        own = classes[batch]
        rank_in_class = dealt[own] + np.arange(len(own)) - np.searchsorted(own, own)
        splits[batch] = _DEALT[rank_in_class % len(_DEALT)]
        dealt += np.bincount(own, minlength=len(dealt))
    return splits


def balanced_weights(labels: Labels, classes: int) -> Floats:
    """Weights under which every class has the same share of the training loss."""
    counts = np.bincount(labels.of_split(TRAIN), minlength=classes)
    weights = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    return np.where(counts > 0, weights, 1).astype(np.float32)


def accuracy(labels: Labels, predicted: NDArray[np.integer], split: int) -> float | None:
    chosen = labels.splits == split
    return float(np.mean(predicted[chosen] == labels.classes[chosen])) if chosen.any() else None


def class_counts(
    targets: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> NDArray[np.intp]:
    """Three rows: each class's correct predictions, its vertices, and all its predictions."""
    counted = targets[targets == predicted], targets, predicted
    return np.stack([np.bincount(each, minlength=classes) for each in counted])


def class_scores(
    targets: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> dict[str, NDArray[Any]]:
    return scores_from_counts(class_counts(targets, predicted, classes))


def scores_from_counts(counts: NDArray[np.integer]) -> dict[str, NDArray[Any]]:
    """Precision, recall, F1 and support by class; NaN where the denominator is zero."""
    correct, support, predicted_counts = counts
    with np.errstate(invalid="ignore"):
        return {
            "precision": correct / predicted_counts,
            "recall": correct / support,
            "f1": 2 * correct / (support + predicted_counts),
            "support": support,
        }
