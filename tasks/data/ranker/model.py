"""A model of rank's in memory, and in its file."""

from dataclasses import dataclass
from typing import IO, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats
from graphmill.engines.ranking.quantiles import Quantiles
from graphmill.storage.models import RankerDescription, SavedRanker, write_model


@dataclass(frozen=True)
class Ranker:
    description: RankerDescription
    # The positive class and the other, in the user's type.
    classes: pa.Array
    shift: NDArray[np.float64]
    quantiles: Quantiles
    trees: bytes
    sage_weights: Floats | None

    @classmethod
    def read(cls, saved: SavedRanker) -> Self:
        return cls(
            saved.description,
            saved.table("classes")["class"].combine_chunks(),
            saved.tensor("feature_shift"),
            Quantiles(*(saved.tensor(f"quantile_{n}") for n in ("values", "shares", "missing"))),
            saved.tensor("trees").tobytes(),
            saved.tensor("sage_weights") if saved.description.sage else None,
        )

    def write(self, sink: IO[bytes]) -> None:
        tensors = {f"quantile_{name}": values for name, values in vars(self.quantiles).items()}
        tensors |= {"feature_shift": self.shift, "trees": np.frombuffer(self.trees, np.uint8)}
        if self.sage_weights is not None:
            tensors["sage_weights"] = self.sage_weights
        write_model(sink, self.description, tensors, self.classes)

    @property
    def positive_name(self) -> str:
        return str(self.classes[self.description.positive].as_py())
