"""Centralities as a model's features."""

from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.tasks.data.degrees import total_degrees
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.traverse import CENTRALITIES

_LARGE_COMPONENT = 100


def columns(values: pa.Table, context: Context) -> dict[str, Any]:
    """No feature may depend on the graph's size, or on vertices that only the node table has."""
    graph, model = context.graph, context.plan.model
    # A model of format 1 was trained without those two rules, and must get the same features.
    is_format_1 = model is not None and model.description.format == 1
    found = {name: values[name].to_numpy() for name in CENTRALITIES if name in values.column_names}
    if context.settings.traverse.personalise and found.pop("pagerank", None) is not None:
        context.warn("personalised PageRank is no feature: its seeds could give away test labels")
    if "pagerank" in found:
        counted = (total_degrees(graph) > 0) | (is_format_1 or not graph.edges)
        found["pagerank"] = found["pagerank"] / found["pagerank"][counted].mean()
    if "components" in found:
        numbers = found.pop("components")
        sizes = np.bincount(numbers)
        sizes = sizes if is_format_1 else sizes.clip(max=_LARGE_COMPONENT)
        found["component_size"] = sizes[numbers]
    return found
