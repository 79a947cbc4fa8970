"""Labels, the train/validation/test split, and classification metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats, Indices

SPLITS = ("train", "val", "test")
UNUSED, TRAIN, VAL, TEST = -1, 0, 1, 2


@dataclass(frozen=True)
class Labels:
    """Each vertex's class (-1 for none) and split (TRAIN, VAL, TEST or UNUSED)."""

    classes: Indices
    splits: NDArray[np.int8]

    def __getitem__(self, vertices: NDArray[np.integer]) -> "Labels":
        return Labels(self.classes[vertices], self.splits[vertices])


def stratified_splits(classes: Indices, seed: int) -> NDArray[np.int8]:
    """60/20/20 within every class. Even the smallest class gets a training vertex."""
    order = np.random.default_rng([seed, len(classes)]).permutation(np.flatnonzero(classes >= 0))
    order = order[np.argsort(classes[order], kind="stable")]
    sorted_classes = classes[order]
    rank_in_class = np.arange(len(order)) - np.searchsorted(sorted_classes, sorted_classes)
    splits = np.full(len(classes), UNUSED, np.int8)
    splits[order] = np.array([TRAIN, VAL, TEST, TRAIN, TRAIN], np.int8)[rank_in_class % 5]
    return splits


def balanced_weights(labels: Labels, classes: int) -> Floats:
    """Weights under which every class has the same share of the training loss."""
    counts = np.bincount(labels.classes[labels.splits == TRAIN], minlength=classes)
    weights = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    return np.where(counts > 0, weights, 1).astype(np.float32)


def accuracy(labels: Labels, predicted: NDArray[np.integer], split: int) -> float | None:
    chosen = labels.splits == split
    return float(np.mean(predicted[chosen] == labels.classes[chosen])) if chosen.any() else None


def class_scores(
    targets: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> dict[str, NDArray[Any]]:
    """Precision, recall, F1 and support by class; NaN where the denominator is zero."""
    correct = np.bincount(targets[targets == predicted], minlength=classes)
    support = np.bincount(targets, minlength=classes)
    predicted_counts = np.bincount(predicted, minlength=classes)
    with np.errstate(invalid="ignore"):
        return {
            "precision": correct / predicted_counts,
            "recall": correct / support,
            "f1": 2 * correct / (support + predicted_counts),
            "support": support,
        }
