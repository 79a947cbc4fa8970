"""What rank and predict share: the model, its scores, its reasons and its part of the report."""

# The tables that both stages give.
RANKER_TABLES = ("predictions", "ranking", "reasons", "candidates")
