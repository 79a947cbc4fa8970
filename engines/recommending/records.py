"""What training is given, and what it records. None of it needs torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class EmbeddingPlan:
    dim: int
    temperature: float
    epochs: int
    top: int = 20
    """The length of the lists whose NDCG decides when to stop."""
    cache: float = 1.0
    spill_dir: str | None = None
    checkpoint_every: int = 0
    seed: int = 0


@dataclass
class History:
    """The `losses` of each epoch, and the validation NDCG after each of `validated`."""

    losses: list[float] = field(default_factory=list)
    validated: list[int] = field(default_factory=list)
    ndcgs: list[float] = field(default_factory=list)
    steps: int = 0
    visits: int = 0
    flops: int = 0
    compute_seconds: float = 0.0
