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


def feature_matrix(flat: pa.Array, rows: int, width: int, is_whole: bool) -> FeatureMatrix:
    """A piece cannot tell which columns `needs_float64`, so it keeps all that rounding changes."""
    rounded, exact = _floats(flat, pa.float32()).reshape(rows, width), {}
    if flat.type != pa.float32() and flat.type.bit_width > 16:
        wanted = np.ones(width, np.bool_)
        if is_whole:
            largest = np.fmax(np.fmax.reduce(rounded), -np.fmin.reduce(rounded))
            wanted = needs_float64(largest, rounded[:: sample_step(rows)])
        for at in np.flatnonzero(wanted).tolist():
            values = _floats(flat.take(to_arrow(np.arange(at, len(flat), width))), pa.float64())
            given = ~np.isnan(values)
            if (values != rounded[:, at])[given].any():
                exact[at] = np.where(given, values, 0)
    return FeatureMatrix(rounded, exact)


def sample_step(rows: int) -> int:
    return rows // _SAMPLE_ROWS + 1


def needs_float64(largest: NDArray[Any], sample: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The columns that are large or tiny, or that crowd around a value other than zero.

    A saved model may scale a column by another graph's spread, so outliers here must not decide.
    """
    values = np.where(np.isfinite(sample), sample, 0).astype(np.float64)
    median = np.median(values, axis=0)
    crowded = np.median(np.abs(values - median), axis=0) < _CROWDED * np.abs(median)
    return np.asarray((largest >= _LARGE) | (largest < _TINY) | crowded)


def exceeds_float64(least: float, most: float) -> bool:
    """Whether even whole numbers are rounded, and by a noticeable share of their range."""
    largest = max(most, -least)
    return bool(largest > 2**53 and most - least < 64 * np.spacing(largest))


def _floats(column: pa.Array, kind: pa.DataType) -> NDArray[Any]:
    floats = column.cast(kind, safe=False)
    return to_numpy(floats.fill_null(np.nan) if floats.null_count else floats)
