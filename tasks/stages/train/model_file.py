"""Writing the model file: the weights, and the recipe that made the model's input."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats
from graphmill.storage import models
from graphmill.storage.outputs import Output, read_parquet
from graphmill.tasks.data import MODEL_FILE
from graphmill.tasks.data.labels import Labelling
from graphmill.tasks.data.part_files import row_blocks
from graphmill.tasks.data.part_streams import owned_vertices
from graphmill.tasks.data.recipe import training_graph
from graphmill.tasks.data.saved_partition import graph_checksum, parts_to_save
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.train import count_ranks

# The parts of the recipe that have fields of their own in the file.
_OWN_FIELDS = ("seed", "partition", "approximate", "mine", "traverse")


def write_model(context: Context, weights: Mapping[str, Floats], labelling: Labelling) -> str:
    """Attach the file to the draft."""
    settings, loaded, parts = context.settings, context.graph, context.inputs["approximate"]
    recipe, scaling = context.plan.training_recipe(), parts.read("scaling")
    features: dict[str, list[str]] = {"given": [], "structural": []}
    for row in scaling.to_pylist():
        features[row["kind"]].append(row["feature"])
    description = models.Description.model_validate(
        {
            **settings.train.model_dump(include={*models.TRAIN_SETTINGS, "unlabelled"}),
            "classes": labelling.classes.to_pylist(),
            "label_type": str(labelling.classes.type),
            "positive": labelling.positive,
            "sides": labelling.sides,
            "features": features,
            "graph": training_graph(loaded, settings.load, graph_checksum(loaded)),
            **{name: recipe.pop(name) for name in _OWN_FIELDS if name in recipe},
            "other_stages": recipe,
        }
    )
    tensors = {f"feature_{name}": scaling[name].to_numpy() for name in ("shift", "scale")}
    tensors |= {**weights, "parts": parts_to_save(loaded, _assignment(parts))}
    embeddings = _embeddings(context) if settings.train.embedding_dim else None
    with (context.draft.folder / MODEL_FILE).open("wb") as sink:
        models.write_model(sink, description, tensors, labelling.classes, embeddings)
    return context.draft.reference(MODEL_FILE)


def _assignment(parts: Output) -> NDArray[Any]:
    owners = np.empty(parts.metrics["vertices"], np.min_scalar_type(parts.metrics["parts"]))
    for part in range(parts.metrics["parts"]):
        owners[owned_vertices(parts, part)] = part
    return owners


def _embeddings(context: Context) -> tuple[pa.Table, Iterator[Floats]]:
    files = [context.draft.file("embedding_table", rank) for rank in range(count_ranks(context))]
    naming = context.graph.ids(range(0)).column_names
    ids = pa.concat_tables([read_parquet(file, naming) for file in files])
    return ids, (block for file in files for _, block in row_blocks(file, "embedding", None))
