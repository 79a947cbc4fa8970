"""Collectives on cluster networks: topologies, schedules, a simulator and planners."""
