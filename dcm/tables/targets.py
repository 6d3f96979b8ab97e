"""Reads the target of a censored regression, with the limits of each row."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dcm.tables.censoring_flags import merge_flags
from dcm.tables.measurements import (
    ABOVE,
    BELOW,
    MissingCodes,
    read_censored_measurements,
    read_measurements,
    reject_likely_codes,
)
from dcm.tables.table import Table

type FloatArray = NDArray[np.float64]


class TargetSettings(Protocol):
    """The keys of a [data] table that determine how a target is read. A string names a column."""

    @property
    def lower(self) -> float | str | None: ...
    @property
    def upper(self) -> float | str | None: ...
    @property
    def censored(self) -> str | None: ...
    @property
    def missing(self) -> MissingCodes: ...


class Target(NamedTuple):
    """A row is censored if its reading is at or beyond one of its limits. NaN is a missing reading."""

    readings: FloatArray
    limits: tuple[float, float]
    """The limits that all rows share."""
    row_limits: tuple[FloatArray, FloatArray] | None
    """Each row's lower and upper limit, including `limits`. None if no row has a limit of its own."""

    def get_bounds(self) -> tuple[FloatArray, FloatArray]:
        """Return each row's limits, whether or not they are shared."""
        lower, upper = (
            np.broadcast_to(limit, self.readings.shape) for limit in self.row_limits or self.limits
        )
        return lower, upper

    def flag_censored_rows(self) -> NDArray[np.bool_]:
        lower, upper = self.get_bounds()
        return (self.readings <= lower) | (self.readings >= upper)

    def clip_readings(self) -> FloatArray:
        return self.readings.clip(*(self.row_limits or self.limits))


def read_target(table: Table, column: str, settings: TargetSettings) -> Target:
    """Combine cells such as <0.5, the flags of `censored`, and `lower` and `upper`."""
    readings, sides = read_censored_measurements(
        table, column, settings.missing, has_limit_column=isinstance(settings.lower, str)
    )
    if settings.censored is not None:
        sides = merge_flags(table, settings.censored, readings, sides)
    lower = _read_limit(table, settings.lower, settings.missing, -math.inf)
    upper = _read_limit(table, settings.upper, settings.missing, math.inf)
    limits = lower if isinstance(lower, float) else -math.inf, upper if isinstance(upper, float) else math.inf
    has_row_limits = isinstance(settings.lower, str) or isinstance(settings.upper, str) or sides.any()
    unexplained = readings
    if has_row_limits:
        # A flag does not make -9999 a detection limit, but any positive limit is plausible.
        is_limit = (readings > 0) & ((sides != 0) | (readings == lower) | (readings == upper))
        unexplained = np.where(is_limit, np.nextafter(readings, math.inf), readings)
    reject_likely_codes(table, column, unexplained, settings.missing, limits)
    if not table.is_format_1:
        _reject_total_row(table, column, readings)
    if not has_row_limits:
        return Target(readings, limits, None)

    readings = np.where(np.isnan(readings) & (sides != 0), np.where(sides == BELOW, lower, upper), readings)
    if (has_no_limit := np.isinf(readings)).any():
        problem = "is marked as censored but has no limit: enter it, or set data.lower or data.upper"
        raise table.create_cell_error(int(has_no_limit.argmax()), column, problem)
    row_lower = np.maximum(lower, np.where(sides == BELOW, readings, -math.inf))
    row_upper = np.minimum(upper, np.where(sides == ABOVE, readings, math.inf))
    if (is_inverted := (row_lower >= row_upper) & ~np.isnan(readings)).any():
        row = int(is_inverted.argmax())
        problem = (
            f"has the lower limit {row_lower[row]:g}, which is not below its upper limit {row_upper[row]:g}: "
            "check data.lower and data.upper"
        )
        raise table.create_cell_error(row, column, problem)
    return Target(readings, limits, (row_lower, row_upper))


def take_logarithm(
    table: Table, column: str, target: Target, compute_logs: Callable[[FloatArray], FloatArray]
) -> Target:
    """Transform the readings and limits. `compute_logs` receives only positive finite values."""
    if (is_invalid := target.clip_readings() <= 0).any():
        problem = (
            'has no logarithm, which data.transform = "log" requires: write a non-detect like <0.5, '
            "or set data.lower to a positive detection limit"
        )
        raise table.create_cell_error(int(is_invalid.argmax()), column, problem)

    lower, upper = transform_values(np.array(target.limits), compute_logs).tolist()
    row_limits = target.row_limits
    if row_limits:
        row_limits = (
            transform_values(row_limits[0], compute_logs),
            transform_values(row_limits[1], compute_logs),
        )
    # A reading of 0 below a positive limit stays finite and below that limit.
    readings = transform_values(target.readings.clip(min=np.finfo(np.float64).tiny), compute_logs)
    return Target(readings, (lower, upper), row_limits)


def transform_values(values: FloatArray, compute_logs: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """Return the logarithms, with -inf for a value that is not positive."""
    logs = np.where(values <= 0, -math.inf, values)
    is_finite = np.isfinite(logs)
    logs[is_finite] = compute_logs(values[is_finite])
    return logs


def _read_limit(
    table: Table, limit: float | str | None, missing: MissingCodes, default: float
) -> float | FloatArray:
    if not isinstance(limit, str):
        return default if limit is None else float(limit)
    values = read_measurements(table, limit, missing)
    return np.where(np.isnan(values), default, values)


def _reject_total_row(table: Table, column: str, readings: FloatArray) -> None:
    """A spreadsheet's row of sums need not have a label."""
    others = readings[:-1]
    is_largest = not (4 * abs(others) >= abs(readings[-1])).any()
    if is_largest and math.isclose(readings[-1], np.nansum(others), rel_tol=1e-6):
        raise table.create_cell_error(len(table) - 1, column, "is the sum of the column: delete this row")
