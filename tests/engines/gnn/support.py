"""Small labelled graphs, and the dense formulas that the engine is checked against."""

import numpy as np

from benchmarks.gnn_common import Dataset
from graphmill.engines.gnn.approximations import ApproximationOptions
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.building import build_parts
from graphmill.engines.gnn.labels import TRAIN, Labels, stratified_splits
from graphmill.engines.gnn.training import TrainingPlan
from graphmill.engines.graph import Graph
from graphmill.engines.partition import random_parts


def planted(vertices=120, classes=3, width=6, degree=6, noise=2.0, seed=0):
    """Most edges stay within a class. The last vertex is isolated."""
    rng = np.random.default_rng(seed)
    kinds = (np.arange(vertices) % classes).astype(np.int32)
    src, dst = rng.integers(vertices - 1, size=(2, vertices * degree // 2))
    alike = (dst - dst % classes + kinds[src]).clip(max=vertices - 2)
    graph = Graph.from_edges(vertices, src, np.where(rng.random(len(src)) < 0.9, alike, dst))
    features = rng.normal(size=(classes, width))[kinds] + rng.normal(0, noise, (vertices, width))
    return Dataset(
        graph, features.astype(np.float32), Labels(kinds, stratified_splits(kinds, seed))
    )


def adjacency(graph):
    dense = np.zeros((graph.vertices, graph.vertices))
    dense[graph.sources(), graph.targets] = 1
    return dense


def operator(dense, model):
    if model == "sage":
        return dense / np.maximum(dense.sum(1, keepdims=True), 1)
    looped = dense + np.eye(len(dense))
    return looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))


def split(data, parts, approximation="halo", model="gcn", overlap=0.1, assignment=None):
    if assignment is None:
        assignment = random_parts(parts, data.labels.splits == TRAIN, 0)
    options = ApproximationOptions(model, approximation, overlap)
    return build_parts(data.graph, assignment, parts, data.features, options)


def plan_for(data, model="gcn", layers=2, hidden=8, embedding_dim=0, **options):
    width = data.features.shape[1] * (2 if model == "sage" else 1)
    architecture = Architecture(model, width, data.classes, hidden, layers, embedding_dim)
    return TrainingPlan(architecture, **{"epochs": 12, "dropout": 0.0} | options)
