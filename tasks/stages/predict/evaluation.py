"""A saved model's list against the graph's own labels, which play no part in the scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.models import Description, RankerDescription
from graphmill.tasks.data.labels import Labelling
from graphmill.tasks.data.positives import candidates, find_class
from graphmill.tasks.data.predictions import ranking_metrics, ranking_quality
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table


def model_classes(labelling: Labelling, classes: list[Any]) -> NDArray[np.int64]:
    """Each vertex's label as a place among the model's classes, or -1."""
    places = {str(label): at for at, label in enumerate(classes)}
    found = np.array([*(places.get(name, -1) for name in labelling.names), -1])
    for name in places.keys() - labelling.names:
        given = find_class(labelling.classes, name)
        if given is not None and found[given] < 0:
            found[given] = places[name]
    return found[labelling.labels.classes]


def positives_of(
    labelling: Labelling, description: Description | RankerDescription
) -> NDArray[np.bool_]:
    return np.asarray(model_classes(labelling, description.classes) == description.positive)


def against_labels(
    context: Context,
    description: Description | RankerDescription,
    labelling: Labelling,
    log_odds: NDArray[np.float64],
) -> tuple[dict[str, Any], list[Table]]:
    judged = labelling.labels.classes >= 0
    if description.unlabelled == "negative":
        judged = candidates(context.graph, description.sides)
    elif not description.features["given"]:
        judged &= candidates(context.graph, None)
    positive = positives_of(labelling, description)[judged]
    if positive.all():
        return {}, []
    metrics = ranking_metrics(log_odds[judged], positive, context.settings.train.top_k)
    note = (
        "Vertices that the model was trained on count too, and unknown positives count against it."
    )
    return metrics, [ranking_quality("Against the given labels", {"found": metrics}, note)]
