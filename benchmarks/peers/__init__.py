"""Drivers for other programs. Each takes the path of a build, and converts the graph for it."""
