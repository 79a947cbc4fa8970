"""Settings that every stage which trains on ranks declares alike."""

from typing import Any

from graphmill.configs.base import option

WIRE = option("fp32", "Number format between ranks. Sums are always taken in float32.")
RESTARTS = option(
    3, "How often training restarts after losing a worker.", metavar="N", hashed=False, ge=0
)
RANK_TIMEOUT = option(
    600.0,
    "Seconds that a rank waits for its peers before it gives up.",
    metavar="SECONDS",
    hashed=False,
    gt=0,
)


def checkpoint_every(epochs: int) -> Any:
    return option(
        epochs, "Epochs between checkpoints; 0 for none.", metavar="N", hashed=False, ge=0
    )
