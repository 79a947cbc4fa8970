"""Patterns of events in time order."""
