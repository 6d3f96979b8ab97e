"""Selects the columns of a wide file that hold the readings of stations."""

import re
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np

from dcm.diffusion.sources.file_settings import DataFileSettings
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.tables import Table, normalize_name
from dcm.tables.labels import compute_label_key
from dcm.tables.measurements import read_cells
from dcm.tables.numbers import is_missing_value
from dcm.tables.targets import Target, read_target

_MIN_COUNTER_STEPS = 4
_COUNTER_NAME_PATTERN = re.compile(
    r"(?:rec(?:ord)?|row|line|sample|scan|seq(?:uence)?|entry|obs)?[ _.]?(?:n[or]?|num(?:ber)?|nbr|id|#)?\.?"
    r"|index|idx|counter|unnamed: \d+"
)
_AUXILIARY_NAME_PATTERN = re.compile(
    r"year|month|day|doy|hour|minute|second|date|time|datetime|timestamp|total|sum|mean|average"
    r"|batt(?:ery|_?v(?:olts?)?)(?:_\w+)?|(?:.*[ _.-])?(?:qc|flag)"
)
_ADVICE = "list the column in data.exclude"


def read_stations(table: Table, columns: Iterable[str], settings: DataFileSettings) -> dict[str, Target]:
    """Return the readings by station name. A column that is certainly no station is skipped.

    One that is probably no station is rejected.
    """
    stations: dict[str, Target] = {}
    columns_by_key: dict[str, str] = {}
    for column in columns:
        if not table.is_format_1 and _is_text_column(table, column, settings):
            continue
        try:
            target = read_target(table, column, settings)
        except InputError as error:
            raise InputError(f"{error} (if it is not a station, {_ADVICE})") from None
        if not table.is_format_1:
            if _is_row_counter(table, column, target.readings):
                continue
            if _AUXILIARY_NAME_PATTERN.fullmatch(normalize_name(column)):
                problem = f"is not a station's reading, judging by the column name: {_ADVICE}, or rename it"
                raise table.create_cell_error(0, column, problem)
            if (other := columns_by_key.setdefault(compute_label_key(column), column)) != column:
                raise InputError(f"{table.name}: columns {other} and {column} name one station: rename one")
        stations[normalize("NFC", column)] = target
    return stations


def _is_text_column(table: Table, column: str, settings: DataFileSettings) -> bool:
    """Return whether `column` has text and no digit."""
    if re.search(r"\d", table.cells[0, table.get_column_index(column)]):
        return False
    cells = set(read_cells(table, column, settings.missing))
    return not re.search(r"\d", "".join(cells)) and not all(map(is_missing_value, cells))


def _is_row_counter(table: Table, column: str, values: FloatArray) -> bool:
    """A counter may restart or skip rows, so nine steps in ten decide."""
    present = values[~np.isnan(values)]
    steps = present[1:] - present[:-1]
    if not len(steps):
        return False
    if _COUNTER_NAME_PATTERN.fullmatch(normalize_name(column)):
        is_monotonic = max((steps >= 1).mean(), (steps <= -1).mean()) >= 0.9 or (steps == 1).mean() > 0.5
        if is_monotonic and not (steps % 1).any():
            return True
    step = np.partition(steps, len(steps) // 2)[len(steps) // 2]
    if len(steps) >= _MIN_COUNTER_STEPS and np.count_nonzero(
        abs(steps - step) < 1e-6 * abs(step)
    ) >= 0.9 * len(steps):
        problem = f"starts a row counter, which changes by {step:g} per row and is not a station: {_ADVICE}"
        raise table.create_cell_error(int(np.isnan(values).argmin()), column, problem)
    return False
