"""Reads the time of each row from one or several columns."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError
from dcm.tables.table import Table
from dcm.tables.time_zones import SECONDS_PER_DAY, convert_to_utc, load_time_zone
from dcm.tables.times import Timestamps, parse_timestamps

_FORMS = "data.time lists a date, or a year, month and day; then a clock time, or an hour, minute and second"
_CLOCK_FIELDS = (("an hour", 3600, 24), ("a minute", 60, 59), ("a second", 1, 60))
_COMPACT_CLOCK_PATTERN = re.compile(r"([01]\d|2[0-4])([0-5]\d)([0-5]\d)?")


def read_row_times(
    table: Table,
    columns: Sequence[str],
    time_zone: str | None,
    series: NDArray[np.int64],
    *,
    require_exact: bool = False,
) -> Timestamps:
    """Combine `columns` into one time per row. See `convert_to_utc` for `series` and `require_exact`."""
    times = table.read_timestamps(columns[0]) if len(columns) == 1 else _combine_columns(table, columns)
    if time_zone is None:
        return times
    zone = load_time_zone(time_zone)
    if times.kind != "date":
        problem = "has no date, which data.timezone requires: list the date in data.time, or remove the key"
        raise table.create_cell_error(0, columns[0], problem)
    # Dates without a time of day stay whole days apart.
    if times.has_offset or not (times.seconds % SECONDS_PER_DAY).any():
        return times

    def create_error(row: int, problem: str) -> InputError:
        return table.create_cell_error(row, columns[-1], problem)

    seconds = convert_to_utc(times.seconds, zone, series, create_error, require_exact=require_exact)
    return Timestamps(seconds, "date", has_offset=True)


def _combine_columns(table: Table, columns: Sequence[str]) -> Timestamps:
    if len(columns) >= 3 and re.fullmatch(r"\d{4}(?:[.,]0+)?", table.read_text(columns[0])[0]):
        dates, clock_columns = _read_calendar_fields(table, columns[:3]), columns[3:]
    else:
        dates, clock_columns = table.read_timestamps(columns[0]), columns[1:]
        if dates.kind == "clock" and len(columns) == 2:
            columns = columns[::-1]
            dates, clock_columns = table.read_timestamps(columns[0]), columns[1:]
    if (is_invalid := (dates.seconds % SECONDS_PER_DAY != 0) | (dates.kind != "date")).any():
        raise table.create_cell_error(int(is_invalid.argmax()), columns[0], f"is not a date: {_FORMS}")
    if len(clock_columns) > len(_CLOCK_FIELDS):
        raise InputError(f"data.time has {len(columns)} columns: {_FORMS}")
    clock = _read_clock(table, clock_columns)
    return Timestamps(dates.seconds + clock.seconds, "date", clock.has_offset)


def _read_calendar_fields(table: Table, columns: Sequence[str]) -> Timestamps:
    fields = (table.read_numbers(column).tolist() for column in columns)
    cells = [f"{year:g}-{month:02g}-{day:02g}" for year, month, day in zip(*fields, strict=True)]

    def create_error(row: int, problem: str) -> InputError:
        return table.create_cell_error(row, columns[-1], f"gives the invalid date {cells[row]}: {_FORMS}")

    return parse_timestamps(cells, create_error)


def _read_clock(table: Table, columns: Sequence[str]) -> Timestamps:
    if len(columns) == 1:
        cells = table.read_text(columns[0])
        if all(map(_COMPACT_CLOCK_PATTERN.fullmatch, cells)):
            fields = np.array([(cell[:2], cell[2:4], cell[4:] or "0") for cell in cells], np.float64)
            return Timestamps((fields * [3600, 60, 1]).sum(axis=1), "clock")
        if ":" in cells[0]:
            if (clock := table.read_timestamps(columns[0])).kind != "clock":
                raise table.create_cell_error(0, columns[0], f"is not a clock time: {_FORMS}")
            return clock
    seconds = np.zeros(len(table))
    for column, (description, unit, maximum) in zip(columns, _CLOCK_FIELDS, strict=False):
        values = table.read_numbers(column)
        # A fractional hour may be a clock time written as 13.30.
        if (is_invalid := (values < 0) | (values > maximum) | ((values % 1 != 0) & (unit > 1))).any():
            raise table.create_cell_error(int(is_invalid.argmax()), column, f"is not {description}: {_FORMS}")
        seconds += unit * values
    return Timestamps(seconds, "clock")
