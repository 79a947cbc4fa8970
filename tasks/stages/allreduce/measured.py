"""The part of the stage that predicts times from measured ones."""

import numpy as np
import pyarrow as pa

from graphmill.configs import units
from graphmill.engines.collectives.simulate.calibration import Measurements, read_measurements
from graphmill.tasks.runtime.findings import Chart
from graphmill.tasks.stages.allreduce.study import AXIS_UNITS, MEASURED, Study, Time

MEASUREMENTS = pa.schema({"bytes": pa.int64(), "seconds": pa.float64()})
HELD_OUT_EVERY = 4


def read(study: Study) -> Measurements | None:
    for source in study.context.sources["calibrate"]:
        return read_measurements(source.file.read().decode("utf-8-sig", "replace"), source.url)
    return None


def calibrate(study: Study, measured: Measurements) -> None:
    settings, known = study.settings, [round(size) for size in measured.sizes]
    ranks = measured.ranks or settings.ranks
    if settings.ranks not in (None, ranks):
        study.context.warn(f"the calibration holds for the {ranks} ranks that were measured")
    sizes = study.messages(ranks or study.ranks, otherwise=known).get(settings.collective, known)
    if sizes[-1] > known[-1]:
        study.context.warn(
            f"the calibration ends at {units.show_size(known[-1])}; larger sizes are extrapolated"
        )
    study.times += [
        Time(MEASURED, settings.collective, ranks, None, size, "calibrated", seconds)
        for size, seconds in zip(sizes, measured.predict(sizes).tolist(), strict=True)
    ]
    study.write("measured", MEASUREMENTS, zip(known, measured.seconds.tolist(), strict=True))
    note = ""
    if len(known) > HELD_OUT_EVERY:
        error = float(np.median(measured.held_out_errors(HELD_OUT_EVERY)))
        study.metrics["calibration_error"] = error
        note = f"From every fourth row alone, the median error on the others is {error:.1%}."
    smooth = np.geomspace(min(sizes[0], known[0]), max(sizes[-1], known[-1]), 60)
    lines = {
        "measured": (known, measured.seconds.tolist()),
        "calibrated": (smooth.tolist(), measured.predict(smooth).tolist()),
    }
    title = "Time against message size (measured, and interpolated)"
    study.findings.append(
        Chart(title, "bytes", "seconds", lines, note, log_x=True, log_y=True, units=AXIS_UNITS)
    )
