"""Graph neural networks trained on the parts of a graph.

`approximations` turns a graph and its features into parts, `training` fits a network to them,
and `inference` applies it. Building parts needs no torch, so nothing is imported here.
"""
