"""Scoring on a GPU: the graph filter, the embedding model's shortlists, and choosing the best."""
