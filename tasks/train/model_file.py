"""The model as safetensors, with all that is needed to apply it to another graph."""

import json
from collections.abc import Mapping

import numpy as np
from safetensors.numpy import save

from graphmill.engines.gnn.parts import Floats
from graphmill.tasks.context import Context
from graphmill.tasks.train import recipe
from graphmill.tasks.train.labels import Labelling

FORMAT = 1


def write_model(context: Context, weights: Mapping[str, Floats], labelling: Labelling) -> str:
    """Attach the file to the draft. docs/training.md describes it."""
    settings, scaling = context.settings, context.inputs["approximate"].read("scaling")
    features: dict[str, list[str]] = {"given": [], "structural": []}
    for row in scaling.to_pylist():
        features[row["kind"]].append(row["feature"])
    description = {
        "format": FORMAT,
        **settings.train.model_dump(include={"model", "layers", "hidden", "embedding_dim"}),
        "classes": labelling.classes.to_pylist(),
        "label_type": str(labelling.classes.type),
        "features": features,
        **recipe(settings),
    }
    tensors = {f"feature_{name}": scaling[name].to_numpy() for name in ("shift", "scale")}
    tensors |= {name: np.ascontiguousarray(weight) for name, weight in weights.items()}
    content = save(tensors, {"graphmill": json.dumps(description, default=str)})
    return context.draft.attach("model.safetensors", content)
