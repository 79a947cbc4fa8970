"""Placing embedding tables in the memories of a training cluster."""
