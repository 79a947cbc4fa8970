"""A saved model's categories beside another graph's.

A text column is stored as a feature for each of its values, named as in `country=FR`. The model
file lists those names, so it remembers the values that training saw.
"""

from collections.abc import Sequence

from graphmill.tasks.data.graph import StoredGraph


def category_features(known: Sequence[str], graph: StoredGraph) -> set[str]:
    """The features, of the model or the graph, from the text columns that both have.

    These may differ. A value that the graph lacks is 0 throughout, and a new one is left out.
    """
    prefixes = (f"{column}=" for column in graph.metrics.get("categories", ()))
    shared = tuple(each for each in prefixes if any(name.startswith(each) for name in known))
    return {name for name in (*known, *graph.features) if name.startswith(shared)}
