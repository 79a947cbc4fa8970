"""Each vertex's sum, mean, spread and extremes of amounts, from a stream of batches."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.jit import kernel, prefetch

_COUNT, _SUM, _SQUARES, _LEAST, _GREATEST = range(5)
_AHEAD = 16


class AmountStatistics:
    """Of so many vertices from `first` on. The amounts of others are passed over."""

    def __init__(self, vertices: int, first: int = 0) -> None:
        self._state, self._first = np.zeros((vertices, 5)), first

    def add(self, vertices: NDArray[np.int32], amounts: NDArray[np.float64]) -> None:
        _accumulate(vertices, amounts, self._first, self._state)

    def columns(self) -> dict[str, NDArray[np.float64]]:
        """A vertex without an amount has a sum of 0, and NaN for the rest."""
        count, total, squares, least, greatest = self._state.T
        count = np.where(count > 0, count, np.nan)
        return {
            "sum": total,
            "mean": total / count,
            "std": np.sqrt(squares.clip(min=0) / count),
            "min": np.where(count > 0, least, np.nan),
            "max": np.where(count > 0, greatest, np.nan),
        }


@kernel
def _accumulate(
    vertices: NDArray[np.int32],
    amounts: NDArray[np.float64],
    first: int,
    state: NDArray[np.float64],
) -> None:
    for i in range(len(vertices)):
        prefetch(state, (vertices[min(i + _AHEAD, len(vertices) - 1)] - first) * state.shape[1])
        vertex, amount = vertices[i] - first, amounts[i]
        if not 0 <= vertex < len(state):
            continue
        count = state[vertex, _COUNT]
        if count:
            # Welford's update, which stays exact where a sum of squares would cancel.
            deviation = amount - state[vertex, _SUM] / count
            state[vertex, _SQUARES] += deviation * deviation * count / (count + 1)
            state[vertex, _LEAST] = min(state[vertex, _LEAST], amount)
            state[vertex, _GREATEST] = max(state[vertex, _GREATEST], amount)
        else:
            state[vertex, _LEAST] = state[vertex, _GREATEST] = amount
        state[vertex, _COUNT] = count + 1
        state[vertex, _SUM] += amount
