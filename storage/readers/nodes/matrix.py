"""Features as one float32 matrix, and the few columns that need float64."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.readers.buffers import to_arrow, to_numpy

# From here on, float32 rounds by more than a thousandth.
_LARGE = 2.0**15
# Below this it runs out of exponent.
_TINY = 2.0**-110
# Values within this share of their median keep at most four of float32's seven digits.
_CROWDED = 2.0**-10
_SAMPLE_ROWS = 512


@dataclass(frozen=True)
class FeatureMatrix:
    """`exact` holds some columns again, by position: those whose rounding could matter.

    Times of 1.7e9 and 1.7e9 + 30 are one float32, so they must be centred before they are rounded.
    """

    rounded: NDArray[np.float32]
    exact: dict[int, NDArray[np.float64]]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rounded.shape


def feature_matrix(flat: pa.Array, rows: int, width: int) -> FeatureMatrix:
    rounded, exact = _floats(flat, pa.float32()).reshape(rows, width), {}
    if flat.type != pa.float32() and flat.type.bit_width > 16:
        for at in np.flatnonzero(_needs_float64(rounded)).tolist():
            values = _floats(flat.take(to_arrow(np.arange(at, len(flat), width))), pa.float64())
            given = ~np.isnan(values)
            if (values != rounded[:, at])[given].any():
                exact[at] = np.where(given, values, 0)
    return FeatureMatrix(rounded, exact)


def _needs_float64(matrix: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The columns that are large or tiny, or that crowd around a value other than zero.

    A saved model may scale a column by another graph's spread, so outliers here must not decide.
    """
    largest = np.fmax(np.fmax.reduce(matrix), -np.fmin.reduce(matrix))
    sample = matrix[:: len(matrix) // _SAMPLE_ROWS + 1].astype(np.float64)
    sample[~np.isfinite(sample)] = 0
    median = np.median(sample, axis=0)
    crowded = np.median(np.abs(sample - median), axis=0) < _CROWDED * np.abs(median)
    return np.asarray((largest >= _LARGE) | (largest < _TINY) | crowded)


def exceeds_float64(values: NDArray[np.float64]) -> bool:
    """Whether even whole numbers are rounded, and by a noticeable share of their range."""
    largest = np.abs(values).max()
    return bool(largest > 2**53 and np.ptp(values) < 64 * np.spacing(largest))


def _floats(column: pa.Array, kind: pa.DataType) -> NDArray[Any]:
    floats = column.cast(kind, safe=False)
    return to_numpy(floats.fill_null(np.nan) if floats.null_count else floats)
