"""Collectives between the ranks of a job. Only `communicator` imports torch."""
