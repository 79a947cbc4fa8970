"""Times of a collective on real hardware: reading them, and predicting other sizes from them."""

import csv
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from graphmill.engines.collectives.arrays import Floats
from graphmill.engines.errors import Refusal

# What mpirun, srun and Kubeflow put before each line.
_LAUNCHER = re.compile(r"^\s*(\[[\d,]+\]<std\w+>:|\d+:\s)")
_RESULT = re.compile(r"\s*(\d+)\s+\d+\s+[a-z]\w*\s+(?:[a-z]+\s+)?(.*)")
_RANK = re.compile(r"#\s*Rank\s+(\d+)\b")


@dataclass(frozen=True, eq=False)
class Measurements:
    sizes: Floats
    seconds: Floats
    ranks: int | None = None

    def predict(self, sizes: ArrayLike) -> Floats:
        """Between measurements, the mean of a straight line and a monotone cubic.

        Lines overshoot where a protocol's time bends down, and cubics where it has a corner. Below
        the range the time is flat, and above it the last bandwidth holds.
        """
        queries = np.asarray(sizes, np.float64)
        # A message that took longer than a larger one is an outlier.
        monotone = np.minimum.accumulate(self.seconds[::-1])[::-1]
        clipped = queries.clip(self.sizes[0], self.sizes[-1])
        linear = np.interp(clipped, self.sizes, monotone)
        cubic = PchipInterpolator(self.sizes, monotone)(clipped)
        slope = (monotone[-1] - monotone[-2]) / (self.sizes[-1] - self.sizes[-2])
        extrapolated = (queries - clipped).clip(0) * (slope or monotone[-1] / self.sizes[-1])
        return np.asarray((linear + cubic) / 2 + extrapolated, np.float64)

    def held_out_errors(self, every: int, first: int = 0) -> Floats:
        """Relative errors on the other rows, when only one row in `every` is known."""
        known = np.arange(len(self.sizes)) % every == first
        model = Measurements(self.sizes[known], self.seconds[known])
        errors: Floats = np.abs(model.predict(self.sizes[~known]) / self.seconds[~known] - 1)
        return errors


def _csv_rows(lines: list[str], name: str) -> Iterator[tuple[int, str, str]]:
    columns: list[int] = []
    for number, cells in enumerate(csv.reader(lines), 1):
        cells = [cell.strip().lower() for cell in cells]
        if not any(cells) or cells[0].startswith("#"):
            continue
        if not columns:
            if not {"bytes", "time_us"} <= set(cells):
                raise Refusal(f"{name}, line {number}: expected the columns bytes and time_us")
            columns = [cells.index("bytes"), cells.index("time_us")]
        elif len(cells) <= max(columns):
            raise Refusal(f"{name}, line {number}: a column is missing")
        else:
            yield number, cells[columns[0]], cells[columns[1]]


def _nccl_rows(lines: list[str], name: str) -> Iterator[tuple[int, str, str]]:
    """The out-of-place times, which come first in a row."""
    has_root = None
    for number, line in enumerate(lines, 1):
        words = line.lstrip("# ").split()
        if words[:2] == ["size", "count"]:
            has_root = "root" in words
        elif "NCCL" not in line and (result := _RESULT.fullmatch(line)):
            figures = result[2].split()
            # Without a header, go by the count: two runs of four figures follow the root.
            if has_root or (has_root is None and len(figures) % 2):
                figures = figures[1:]
            if len(figures) < 3:
                raise Refusal(f"{name}, line {number}: the row is cut short")
            yield number, result[1], figures[0]


def read_measurements(text: str, name: str) -> Measurements:
    """From nccl-tests' output, or CSV with `bytes` and `time_us`. Repeats give their median."""
    lines = [_LAUNCHER.sub("", line) for line in text.splitlines()]
    rows = list(_nccl_rows(lines, name))
    if not rows and "," in text:
        rows = list(_csv_rows(lines, name))
    times: dict[float, list[float]] = defaultdict(list)
    for number, size_text, time_text in rows:
        try:
            size, micros = float(size_text), float(time_text)
        except ValueError:
            size = micros = math.nan
        if size == 0:
            continue
        if not (1 <= size < 2**63 and 0 < micros < math.inf):
            raise Refusal(
                f"{name}, line {number}: expected a positive size and time, "
                f"not {size_text!r} and {time_text!r}"
            )
        times[size].append(micros * 1e-6)
    if len(times) < 2:
        raise Refusal(
            f"{name}: calibration needs times for at least two sizes, as nccl-tests prints them "
            f"or as CSV (bytes,time_us), and found {len(times)}"
        )
    sizes = sorted(times)
    seconds = [statistics.median(times[size]) for size in sizes]
    return Measurements(np.array(sizes), np.array(seconds), len(set(_RANK.findall(text))) or None)
