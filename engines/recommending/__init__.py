"""Recommending from interactions. Only `table` and `training` import torch."""
