"""The node classifier and how it is trained."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveInt, model_validator

from graphmill.configs import ranks
from graphmill.configs.base import StageSection, option


def _as_text(label: Any) -> Any:
    """pydantic reads a number as its text, but would refuse True."""
    return str(label) if isinstance(label, bool) else label


Label = Annotated[str | None, BeforeValidator(_as_text)]


class TrainSettings(StageSection):
    """Train a node classifier on the parts, one rank a worker."""

    model: Literal["gcn", "sage"] = option("gcn", "GCN, or GraphSAGE with the mean aggregator.")
    layers: int = option(2, "Graph layers: 2 or 3.", ge=2, le=3)
    hidden: int = option(64, "Width of the hidden layers.", ge=1)
    epochs: int = option(200, "Most training steps; each covers the whole graph.", ge=1)
    dropout: float = option(0.5, "Share of hidden values dropped in training.", ge=0, lt=1)
    learning_rate: float = option(0.01, "Adam's step size.", gt=0)
    weight_decay: float = option(5e-4, "L2 penalty on the dense weights.", ge=0)
    patience: int = option(
        50,
        "Stop after this many epochs in which neither the validation score nor its loss "
        "improved; 0 never stops early.",
        ge=0,
    )
    class_weights: Literal["auto", "none", "balanced"] = option(
        "auto",
        "balanced makes every class count equally, in the loss and in validation; auto does so "
        "with --positive.",
    )
    positive: Label = option(
        None,
        "Rank the vertices by their chance of having this label, and keep the epoch with the best "
        "average precision.",
        metavar="LABEL",
    )
    unlabelled: Literal["ignore", "negative"] = option(
        "ignore", "What a vertex without a label is: negative suits a list of known positives."
    )
    top_k: list[PositiveInt] = option(
        [10, 100, 1000], "With --positive, report the precision of the first K.", metavar="K"
    )
    structural: bool = option(
        False,
        "Add degrees, edge counts, weight totals, centralities and pattern counts as features. "
        "Always on for a graph with neither features nor embeddings.",
    )
    scaling: Literal["auto", "none", "standard"] = option(
        "auto",
        "standard gives each given feature mean 0 and variance 1; auto does so only when some "
        "feature is large.",
    )
    sync_every: int = option(
        1,
        "1 averages gradients every step; N averages parameters every N steps.",
        metavar="N",
        ge=1,
    )
    refresh_every: int = option(
        10,
        "With --approximation refresh, epochs between exchanges across the cut; a fifth as many "
        "in the first two periods. The model is validated at those epochs.",
        metavar="N",
        hashed=False,
        ge=1,
    )
    wire: Literal["fp32", "bf16"] = ranks.WIRE
    precision: Literal["fp32", "bf16"] = option(
        "fp32", "Number format of the stored rows and the dense products. Weights stay float32."
    )
    embedding_dim: int = option(
        0, "Width of a learnable embedding for every vertex; 0 for none.", metavar="N", ge=0
    )
    embedding_cache: float = option(
        1.0,
        "Share of the embedding table kept in fast memory, hottest rows first.",
        metavar="SHARE",
        ge=0,
        le=1,
    )
    embedding_learning_rate: float = option(
        0.03, "Step size of the embedding table's row-wise Adagrad.", gt=0
    )
    spill_dir: str | None = option(
        None,
        "Folder on each worker for streamed parts and the embeddings' slow tier. Default: the "
        "temporary folder.",
        metavar="DIR",
        hashed=False,
    )
    checkpoint_every: int = ranks.checkpoint_every(10)
    restarts: int = ranks.RESTARTS
    rank_timeout: float = ranks.RANK_TIMEOUT

    @property
    def is_balanced(self) -> bool:
        auto = self.class_weights == "auto"
        return self.positive is not None if auto else self.class_weights == "balanced"

    @model_validator(mode="after")
    def _negatives_need_a_positive(self) -> Self:
        if self.unlabelled == "negative" and self.positive is None:
            raise ValueError("--unlabelled negative needs the positive label: give --positive")
        return self

    @model_validator(mode="after")
    def _cache_needs_a_table(self) -> Self:
        if self.embedding_cache < 1 and not self.embedding_dim:
            raise ValueError("embedding_cache needs a table to cache: set embedding_dim too")
        return self
