"""The order and spacing of rows in time. Rows are taken in file order or its reverse, and never sorted."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dcm.tables.table import Table
from dcm.tables.time_zones import SECONDS_PER_HOUR, find_clock_change
from dcm.tables.times import DATE_FORMAT_HINT, Timestamps

PERIOD_TOLERANCE = 0.15  # as a fraction of the period; it admits calendar months
MIN_REGULAR_FRACTION = 0.9
"""A series has a period if this fraction of its steps equal their median. Business days have none."""

_FIELD_MODULI = (13, 24, 25, 29, 30, 31, 32, 60)  # one past the last month, hour, day or minute


def order_rows(
    table: Table,
    column: str,
    times: Timestamps,
    series: NDArray[np.int64],
    *,
    require_order: bool,
    require_distinct: bool,
) -> NDArray[np.int64]:
    """Return the row indices grouped by `series`. A file that lists the newest row first is reversed.

    `require_order` rejects a time that runs backwards within a series, and `require_distinct` one that
    repeats. Errors quote `column`.
    """
    if table.is_format_1:
        return np.lexsort((times.seconds, series))
    order = np.argsort(series, kind="stable")
    is_same_series = np.diff(series[order]) == 0
    steps = np.diff(times.seconds[order])
    is_descending = (is_same_series & (steps < 0)).sum() > (is_same_series & (steps > 0)).sum()
    # Without a date, a clock time that runs backwards is another day, and would be held out as the same one.
    is_invalid = (steps > 0 if is_descending else steps < 0) & (require_order or times.kind == "clock")
    is_invalid = is_same_series & (is_invalid | ((steps == 0) & require_distinct))
    if is_invalid.any():
        index = np.flatnonzero(is_invalid)[order[1:][is_invalid].argmin()]
        previous_line = table.get_line_number(order[index])
        problem = (
            f"occurs twice, also on line {previous_line}: keep one row per node and time"
            if steps[index] == 0
            else f"is out of order after the time on line {previous_line}: sort the rows by time"
        )
        raise table.create_cell_error(order[index + 1], column, problem + _suggest_time_keys(times))
    return np.lexsort((-np.arange(len(series)), series)) if is_descending else order


def compute_period_indices(
    table: Table, column: str, times: Timestamps, order: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return the time of each row of `order` in periods, so that an omitted row does not shift the lags."""
    seconds = times.seconds[order]
    intervals = np.diff(seconds)
    if not intervals.all():  # only in format 1, where `order_rows` checks nothing
        raise table.create_cell_error(int(order[intervals.argmin() + 1]), column, "occurs twice")
    period = np.sort(intervals)[(len(intervals) - 1) // 2] if len(intervals) else 1.0
    period_counts = np.maximum(1, np.round(intervals / period))
    is_irregular = abs(intervals / period - period_counts) > PERIOD_TOLERANCE * np.sqrt(period_counts)
    if is_irregular.any():
        problem = (
            f"is not a whole number of periods ({period:g}) after the previous time: "
            f"lags require evenly spaced times{_suggest_time_keys(times)}"
        )
        raise table.create_cell_error(int(order[is_irregular.argmax() + 1]), column, problem)
    if not table.is_format_1:
        _reject_spurious_gaps(table, column, times, order, period, period_counts > 1)
    return np.concatenate([[0.0], np.cumsum(period_counts)])


def flag_time_gaps(
    table: Table, column: str, times: Timestamps, order: NDArray[np.int64], series: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return whether rows are omitted after each row of `order` but the last. Uneven times have no gaps.

    `series` is in the order of `order`. Each series has its own period.
    """
    intervals = np.diff(times.seconds[order])
    is_gap, periods = np.zeros(len(intervals), np.bool_), np.zeros(len(intervals))
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(series)) + 1).tolist(), len(order)]):
        if len(steps := intervals[start : stop - 1]):
            periods[start : stop - 1] = period = np.sort(steps)[(len(steps) - 1) // 2]
            if (abs(steps / period - 1) <= PERIOD_TOLERANCE).mean() >= MIN_REGULAR_FRACTION:
                is_gap[start : stop - 1] = steps > 1.5 * period
    _reject_spurious_gaps(table, column, times, order, periods, is_gap)
    return is_gap


def _reject_spurious_gaps(
    table: Table,
    column: str,
    times: Timestamps,
    order: NDArray[np.int64],
    period: float | NDArray[np.float64],
    is_gap: NDArray[np.bool_],
) -> None:
    """Reject a gap that the notation of the times, or a clock change, may have caused."""
    seconds = times.seconds[order]
    intervals = np.diff(seconds)
    if times.kind == "number":
        # In stamps such as HHMM or YYMMDD, the last two digits wrap before 100, which resembles a gap.
        digits = seconds % 100
        is_wrapped = np.isin(digits[:-1] + period, _FIELD_MODULI) & (digits[1:] <= 1) & is_gap
        if is_wrapped.any() and digits.max() < 60:
            problem = f"appears to be a date or clock time without separators: {DATE_FORMAT_HINT}"
            raise table.create_cell_error(int(order[is_wrapped.argmax() + 1]), column, problem)
    if times.kind == "date" and not times.has_offset:
        # Halfway between the first missing time and the next row, which lies within a skipped hour.
        gaps = np.flatnonzero(is_gap & (intervals > SECONDS_PER_HOUR) & (intervals < 4 * SECONDS_PER_HOUR))
        midpoints = seconds[gaps] + (intervals + period)[gaps] / 2 - 1
        if change := find_clock_change(midpoints):
            problem = (
                f"follows a gap at the time when {change[1]} sets its clocks forward: set data.timezone to "
                'the zone of the file, or to "UTC" if rows are missing'
            )
            raise table.create_cell_error(int(order[gaps[change[0]] + 1]), column, problem)


def _suggest_time_keys(times: Timestamps) -> str:
    if times.kind == "date" and not times.has_offset:
        return "; set data.timezone if the clocks changed, or list a separate clock column in data.time"
    return "; if the date is in another column, list both in data.time" if times.kind != "date" else ""
