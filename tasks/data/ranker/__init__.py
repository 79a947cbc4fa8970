"""What rank and predict share: the model, its scores, its reasons and its part of the report."""

# The tables that both stages give.
RANKER_TABLES = (
    *("predictions", "ranking", "reasons", "candidates"),
    *("rings", "ring_summary", "ring_counterparties", "ring_edges"),
)
# The trees that give the reasons, kept beside the ranking so that any vertex can be explained.
TREES_FILE = "trees.ubj"
# How many of the list's first vertices and rings the report shows, each with a case.
SHOWN_SUSPECTS, SHOWN_RINGS = 25, 10
