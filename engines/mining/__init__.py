"""Subgraph mining: pattern → formula of terms → plans → generated kernels → chunks."""
