"""Which vertices teach, which judge, and how predictions are scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats, Indices

SPLITS = ("train", "val", "test")
UNUSED, TRAIN, VAL, TEST = -1, 0, 1, 2


@dataclass(frozen=True)
class Labels:
    """For some vertices: the class (-1 for none) and the role."""

    classes: Indices
    roles: NDArray[np.int8]

    def __getitem__(self, vertices: NDArray[np.integer]) -> "Labels":
        return Labels(self.classes[vertices], self.roles[vertices])


def stratified_roles(classes: Indices, seed: int) -> NDArray[np.int8]:
    """60/20/20 within every class. A class's first vertices train, so that none goes untaught."""
    order = np.random.default_rng([seed, len(classes)]).permutation(np.flatnonzero(classes >= 0))
    order = order[np.argsort(classes[order], kind="stable")]
    ranked = classes[order]
    turn = np.arange(len(order)) - np.searchsorted(ranked, ranked)
    roles = np.full(len(classes), UNUSED, np.int8)
    roles[order] = np.array([TRAIN, VAL, TEST, TRAIN, TRAIN], np.int8)[turn % 5]
    return roles


def balanced_weights(labels: Labels, classes: int) -> Floats:
    """Weights under which every class has the same share of the training loss."""
    counts = np.bincount(labels.classes[labels.roles == TRAIN], minlength=classes)
    weights = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    return np.where(counts > 0, weights, 1).astype(np.float32)


def accuracy(labels: Labels, predicted: NDArray[np.integer], role: int) -> float | None:
    chosen = labels.roles == role
    return float(np.mean(predicted[chosen] == labels.classes[chosen])) if chosen.any() else None


def class_scores(
    truth: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> dict[str, NDArray[Any]]:
    """Precision, recall, F1 and support by class; NaN where there is nothing to divide by."""
    right = np.bincount(truth[truth == predicted], minlength=classes)
    support, claimed = (np.bincount(given, minlength=classes) for given in (truth, predicted))
    with np.errstate(invalid="ignore"):
        return {
            "precision": right / claimed,
            "recall": right / support,
            "f1": 2 * right / (support + claimed),
            "support": support,
        }
