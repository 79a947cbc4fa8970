"""The predict stage: a saved model's scores for every vertex of a graph."""

from graphmill.tasks.data import PART_TABLES
from graphmill.tasks.runtime.stage import GRAPH, Stage

STAGE = Stage(
    name="predict",
    summary="Score a graph with a saved model.",
    settings="graphmill.configs.predict:PredictSettings",
    body="graphmill.tasks.stages.predict.body:run",
    version=2,
    reads={"load": (*GRAPH, "labels", "columns", "window"), "approximate": PART_TABLES},
    after=("train",),
    uses_model=True,
    also_hashed=lambda request: {"top_k": request.settings.train.top_k},
    also_takes=("load", "train.top_k"),
    form=("model_file",),
    report="graphmill.tasks.stages.predict.report:sections",
    per_vertex=("predictions",),
    exported=("predictions", "ranking"),
)
