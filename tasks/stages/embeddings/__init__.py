"""The embeddings stage: a vector for every vertex of any graph, learnt without labels."""

from graphmill.tasks.data import recommender
from graphmill.tasks.runtime.stage import GpuWork, Stage

STAGE = Stage(
    name="embeddings",
    summary="Learn a vector for every vertex from the edges alone.",
    settings="graphmill.configs.recommend:EmbeddingSettings",
    body="graphmill.tasks.stages.embeddings.body:run",
    reads={"load": recommender.INTERACTIONS},
    after=("recommend",),
    trains=True,
    also_hashed=lambda request: {
        "seed": request.settings.seed,
        "ranks": recommender.count_ranks(request),
    },
    skip=lambda request: None if request.graph.edges else "the graph has no edges to learn from",
    form=("enabled",),
    report="graphmill.tasks.stages.embeddings.report:sections",
    gpu_paths={
        recommender.TRAINING_GPU_PATH: GpuWork(
            "torch", "graphmill.tasks.stages.embeddings.gpu:check"
        )
    },
    exported=("embeddings",),
)
