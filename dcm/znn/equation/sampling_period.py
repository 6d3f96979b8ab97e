"""The period of recorded times, which must be uniformly spaced up to the rounding of their last digit."""

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.tables import Table

# Fractions of the period. A missing row displaces at least one time by a third of a period or more.
_MAX_JITTER = 1e-3
_MAX_RESOLUTION = 0.3
_MAX_TIME = 1e100


def read_start_and_period(table: Table, column: str) -> tuple[float, float]:
    """Validate the spacing of the times in `column`, and return the first time and the period."""
    times = table.read_times(column)
    if len(times) < 2:
        raise InputError(f"{table.name} has one row of values: a run needs at least two")
    if np.abs(times).max() > _MAX_TIME:
        problem = f"is too large for a time: the limit is ±{_MAX_TIME:g}"
        raise table.create_cell_error(int(np.abs(times).argmax()), column, problem)
    intervals = np.diff(times)
    if (intervals <= 0).any():
        row = int((intervals <= 0).argmax()) + 1
        previous_time = f"the time on line {table.get_line_number(row - 1)}"
        problem = (
            f"repeats {previous_time}: remove one row, or write more decimals"
            if intervals[row - 1] == 0
            else f"is earlier than {previous_time}: sort the rows by ascending time"
        )
        raise table.create_cell_error(row, column, problem)

    period = _estimate_period(times)
    fractions = np.linspace(0, 1, len(times))
    resolutions = np.minimum(estimate_resolutions(times), _MAX_RESOLUTION * period)
    # The rounding error of each time is below half its resolution. That includes the first and last times,
    # which define the uniform grid.
    rounding_errors = 0.4999 * (resolutions + (1 - fractions) * resolutions[0] + fractions * resolutions[-1])
    tolerances = np.maximum(rounding_errors, _MAX_JITTER * period)
    if (np.abs(times - times[0] - period * np.arange(len(times))) > tolerances).any():
        raise _create_spacing_error(table, column, intervals)
    return float(times[0]), period


def _estimate_period(times: FloatArray) -> float:
    """Return the mean interval without floating-point error: 0.035 rather than 0.034999999999999996."""
    interval_count = len(times) - 1
    first_interval = float(times[1] - times[0])
    mean_interval = float(times[-1] - times[0]) / interval_count
    if times[0] == 0 and np.array_equal(times, first_interval * np.arange(interval_count + 1)):
        return first_interval
    tolerance = min(
        2 * float(np.spacing(np.abs(times).max())) / interval_count,
        _MAX_JITTER * mean_interval / (2 * interval_count),
    )
    rounded_intervals = (float(f"{mean_interval:.{digit_count}g}") for digit_count in range(1, 18))
    return next(interval for interval in rounded_intervals if abs(interval - mean_interval) <= tolerance)


def estimate_resolutions(times: FloatArray) -> FloatArray:
    """Return the unit of each time's last digit, for a fixed number of decimals or of significant digits."""
    magnitudes = 10 ** np.floor(np.log10(np.maximum(np.abs(times), 1e-100)))
    resolutions: FloatArray = magnitudes * _find_common_resolution(times / magnitudes, 4)
    return resolutions.clip(min=_find_common_resolution(times, 0))


def _find_common_resolution(values: FloatArray, min_decimal_count: int) -> float:
    for decimal_count in range(min_decimal_count, 16):
        scaled = values * 10.0**decimal_count
        if np.allclose(scaled, scaled.round(), rtol=5e-16, atol=0):
            return 10.0**-decimal_count
    return 0.0


def _create_spacing_error(table: Table, column: str, intervals: FloatArray) -> InputError:
    median_interval = np.quantile(intervals, 0.5, method="lower")
    deviations = np.abs(intervals - median_interval)
    row = int((deviations >= 0.75 * deviations.max()).argmax()) + 1
    interval = intervals[row - 1]
    correction = (
        "there is a gap, so add the missing rows or truncate the file there"
        if interval > 1.6 * median_interval
        else "the times are unevenly spaced, so resample them with a constant period"
    )
    return table.create_cell_error(
        row,
        column,
        f"is {interval:.6g} after the time on line {table.get_line_number(row - 1)}, "
        f"but the median interval is {median_interval:.6g}: {correction}",
    )
