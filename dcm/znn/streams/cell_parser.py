"""The numbers and times of one row at a time. What a file's later rows would settle, earlier rows must."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.tables.header import Header
from dcm.tables.missing_codes import UNMISTAKABLE_CODES, find_likely_code
from dcm.tables.numbers import (
    AMBIGUOUS_NUMBER_PATTERN,
    ANY_NUMBER_PATTERN,
    NUMBER_TRANSLATIONS,
    find_decimal_marks,
    parse_number,
    parse_plain_numbers,
)
from dcm.tables.times import is_numeric_column, parse_timestamps

_RECENT_ROW_COUNT = 64
_MISSING_VALUE_CODES = frozenset(UNMISTAKABLE_CODES.tolist())
_MIN_COMPACT_TIME_LENGTH = len("202402131330")
_MIN_COMPACT_DATE_PERIOD = 3600


def _create_cell_error(column: str, cell: str, problem: str) -> InputError:
    return InputError(f"column {column}: {repr(cell[:40]) if cell else 'the empty cell'} {problem}")


class RowParser:
    """Parses the cells of `columns`, of which the first is the time."""

    def __init__(self, header: Header, columns: Sequence[str], period: float) -> None:
        self._columns, self._period = columns, period
        self._has_point_by_default = header.separator in ", "
        self._decimal_marks = {header.decimal_mark} if header.decimal_mark else set()
        """The marks that cells have required so far."""
        self._time_kind: tuple[str, bool] | None = None
        """The `kind` and `has_offset` of the first valid row."""
        self._recent_rows: deque[FloatArray] = deque(maxlen=_RECENT_ROW_COUNT)

    def parse_row(self, cells: list[str]) -> FloatArray:
        """Return t and the entries, or raise InputError."""
        if self._has_numeric_time(cells[0]):
            time_kind, values = ("number", False), self._parse_numbers(self._columns, cells)
        else:
            column, cell = self._columns[0], cells[0]
            times = parse_timestamps([cell], lambda _, problem: _create_cell_error(column, cell, problem))
            time_kind = times.kind, times.has_offset
            if time_kind != (self._time_kind or time_kind):
                raise _create_cell_error(column, cell, "differs from the first row in format or time zone")
            values = np.concatenate([times.seconds, self._parse_numbers(self._columns[1:], cells[1:])])
        if not _MISSING_VALUE_CODES.isdisjoint(values[1:].tolist()):
            self._reject_codes(values, cells)
        self._time_kind = time_kind
        self._recent_rows.append(values)
        return values

    def _has_numeric_time(self, cell: str) -> bool:
        if self._time_kind:
            return self._time_kind[0] == "number"
        # One cell such as 200001 cannot show that it is a date, as a whole column does.
        may_be_date = (
            len(cell.partition(".")[0]) >= _MIN_COMPACT_TIME_LENGTH
            or self._period >= _MIN_COMPACT_DATE_PERIOD
        )
        return is_numeric_column([cell]) if may_be_date else bool(ANY_NUMBER_PATTERN.fullmatch(cell))

    def _parse_numbers(self, columns: Sequence[str], cells: list[str]) -> FloatArray:
        text = "\n".join(cells)
        if self._decimal_marks == {"."} and (values := parse_plain_numbers(cells, text, ".")) is not None:
            return values
        marks = self._decimal_marks | find_decimal_marks(text).keys()
        default_marks = {"."} if self._has_point_by_default and "," not in text else set()
        values = np.array(
            [
                _parse_cell(column, cell, marks or default_marks)
                for column, cell in zip(columns, cells, strict=True)
            ]
        )
        # The first mark stays, so that one damaged row does not make every later 1.234 ambiguous.
        if not self._decimal_marks and len(marks) == 1:
            self._decimal_marks = marks
        return values

    def _reject_codes(self, values: FloatArray, cells: list[str]) -> None:
        rows = np.array([*self._recent_rows, values])
        for index, value in enumerate(values.tolist()):
            # Without other values, only a negative code is implausible.
            is_suspect = index and value in _MISSING_VALUE_CODES and (value < 0 or np.ptp(rows[:, index]))
            if is_suspect and find_likely_code(rows[:, index], np.array([value])) is not None:
                problem = (
                    "is far from the column's recent values and is a common code for a missing value: "
                    "append a nonzero decimal if it is a measurement"
                )
                raise _create_cell_error(self._columns[index], cells[index], problem)


def _parse_cell(column: str, cell: str, decimal_marks: set[str]) -> float:
    if AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell):
        if len(decimal_marks) != 1:
            problem = "is ambiguous: remove the mark if it separates thousands, or append a 0 to the decimals"
            raise _create_cell_error(column, cell, problem)
        return float(cell.translate(NUMBER_TRANSLATIONS[min(decimal_marks)]))
    if (value := parse_number(cell)) is None:
        raise _create_cell_error(column, cell, "is not a real number")
    return value
