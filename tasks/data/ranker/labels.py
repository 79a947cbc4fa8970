"""Which positives the user has already told us of."""

import numpy as np

from graphmill.engines.gnn.labels import TEST
from graphmill.engines.ranking.selection import Flags
from graphmill.tasks.data.labels import Labelling


def known_positives(labelling: Labelling, is_positive: Flags) -> Flags:
    """All but those that the user's own split withholds for testing."""
    if not labelling.split_is_given:
        return is_positive
    return np.where(labelling.labels.splits == TEST, False, is_positive)
