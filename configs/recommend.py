"""Settings of the recommend and embeddings stages, which train the same model."""

from typing import Literal

from graphmill.configs import ranks
from graphmill.configs.base import StageSection, option


class EmbeddingSettings(StageSection):
    """Learn a vector for every vertex from the edges alone."""

    embedding_dim: int = option(128, "Width of the vectors.", metavar="N", ge=2, le=65_536)
    embedding_cache: float | None = option(
        None,
        "Share of the embedding table kept in fast memory, hottest rows first. By default as much "
        "as fits.",
        metavar="SHARE",
        ge=0,
        le=1,
    )
    epochs: int = option(
        100, "Most validated passes over the edges. Training usually stops sooner.", ge=1
    )
    temperature: float | None = option(
        None,
        "The softmax's temperature; a lower one keeps finer detail. By default validation chooses.",
        metavar="T",
        ge=0.01,
        le=10,
    )
    wire: Literal["fp32", "bf16"] = ranks.WIRE
    spill_dir: str | None = option(
        None,
        "Folder on each CPU worker for the slow tier's file. Default: the temporary folder.",
        metavar="DIR",
        hashed=False,
    )
    checkpoint_every: int = ranks.checkpoint_every(5)
    restarts: int = ranks.RESTARTS
    rank_timeout: float = ranks.RANK_TIMEOUT


class RecommendSettings(EmbeddingSettings):
    """Give each user (src) the items (dst) that they are most likely to take next."""

    top: int = option(20, "Items to recommend to each user.", metavar="K", ge=1, le=10_000)
    model: Literal["auto", "embedding", "filter"] = option(
        "auto", "auto fits both models, and keeps one or their blend, as validation decides."
    )
    test: str | None = option(
        None,
        "Held-out edges, read as GRAPH is. They are only used to measure recall and NDCG.",
        metavar="FILE",
        path=True,
        accepts="object",
    )
