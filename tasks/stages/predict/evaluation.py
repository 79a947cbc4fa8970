"""A saved model's list against the graph's own labels, which play no part in the scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.models import Description, RankerDescription
from graphmill.tasks.data.labels import Labelling
from graphmill.tasks.data.positives import candidates, find_class
from graphmill.tasks.data.predictions import ranking_quality, sliced_ranking_metrics
from graphmill.tasks.data.score_files import StoredScores
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table


def class_places(labelling: Labelling, classes: list[Any]) -> NDArray[np.int64]:
    """Each of the graph's classes as a place among the model's, or -1; then -1 for no label."""
    places = {str(label): at for at, label in enumerate(classes)}
    found = np.array([*(places.get(name, -1) for name in labelling.names), -1])
    for name in places.keys() - labelling.names:
        given = find_class(labelling.classes, name)
        if given is not None and found[given] < 0:
            found[given] = places[name]
    return found


def positives_of(
    labelling: Labelling, description: Description | RankerDescription
) -> NDArray[np.bool_]:
    is_positive = class_places(labelling, description.classes) == description.positive
    return np.asarray(is_positive[labelling.labels.classes])


def against_labels(
    context: Context,
    description: Description | RankerDescription,
    labelling: Labelling,
    scores: NDArray[np.float64] | StoredScores,
) -> tuple[dict[str, Any], list[Table]]:
    """`scores` are every vertex's log-odds, whole or in the store."""
    judged = labelling.labels.classes >= 0
    if description.unlabelled == "negative":
        judged = candidates(context.graph, description.sides)
    elif not description.features["given"]:
        judged &= candidates(context.graph, None)
    positive = positives_of(labelling, description)
    if positive[judged].all():
        return {}, []
    everyone = range(len(judged))

    def slices() -> Iterator[tuple[NDArray[np.float64], NDArray[np.bool_]]]:
        found = scores.log_odds() if isinstance(scores, StoredScores) else [(everyone, scores)]
        for vertices, log_odds in found:
            rows = slice(vertices.start, vertices.stop)
            yield log_odds[judged[rows]], positive[rows][judged[rows]]

    metrics = sliced_ranking_metrics(slices, context.settings.train.top_k)
    note = (
        "Vertices that the model was trained on count too, and unknown positives count against it."
    )
    return metrics, [ranking_quality("Against the given labels", {"found": metrics}, note)]
