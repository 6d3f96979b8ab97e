"""Comparing stored CSV rows and JSON values with recomputed ones, for the audit and for `dcm reproduce`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import zip_longest
from typing import Any, NamedTuple


class Absent(Enum):
    """Stands for a key, an item or a cell that only the other side has."""

    ABSENT = "absent"

    def __repr__(self) -> str:
        return "nothing"


ABSENT = Absent.ABSENT


class ValueComparison(NamedTuple):
    path: tuple[str, ...]
    """The column, or the keys and list positions (from 1) that lead to the value."""
    stored: Any
    expected: Any
    numbers: tuple[float, float] | None
    """Both values as floats, if they differ and rounding could be the cause."""

    @property
    def is_identical(self) -> bool:
        return type(self.stored) is type(self.expected) and bool(self.stored == self.expected)

    @property
    def absolute_difference(self) -> float:
        """Infinite unless both values are finite numbers."""
        if self.is_identical:
            return 0.0
        if not (self.numbers and all(map(math.isfinite, self.numbers))):
            return math.inf
        return abs(self.numbers[0] - self.numbers[1])

    def is_within(self, absolute_tolerance: float) -> bool:
        return math.isfinite(self.absolute_difference) and self.absolute_difference <= absolute_tolerance

    @property
    def scaled_difference(self) -> float:
        """|a − b| / max(1, |a|, |b|). Absolute below 1: a small error is a difference of numbers near 1."""
        difference = self.absolute_difference
        if not self.numbers or math.isinf(difference):
            return difference
        return difference / max(1, *map(abs, self.numbers))


def compare_json(stored: Any, expected: Any, path: tuple[str, ...] = ()) -> Iterator[ValueComparison]:
    """A comparison for each leaf of two JSON values. Only floats can differ by rounding."""
    if isinstance(stored, Mapping) and isinstance(expected, Mapping):
        for key in {**expected, **stored}:
            yield from compare_json(stored.get(key, ABSENT), expected.get(key, ABSENT), (*path, key))
    elif isinstance(stored, list) and isinstance(expected, list) and len(stored) == len(expected):
        for position, pair in enumerate(zip(stored, expected, strict=True), 1):
            yield from compare_json(*pair, (*path, str(position)))
    elif isinstance(stored, float) and isinstance(expected, float):
        yield ValueComparison(path, float(stored), float(expected), (stored, expected))
    else:
        yield ValueComparison(path, stored, expected, None)


def compare_cells(
    columns: Sequence[str], stored: Sequence[str], expected: Sequence[str]
) -> Iterator[ValueComparison]:
    """A comparison for each cell of two CSV rows, given as text."""
    for column, stored_cell, expected_cell in zip_longest(columns, stored, expected, fillvalue=ABSENT):
        numbers = None if stored_cell == expected_cell else _parse_numbers(stored_cell, expected_cell)
        yield ValueComparison((str(column),), stored_cell, expected_cell, numbers)


def _parse_numbers(stored_cell: str | Absent, expected_cell: str | Absent) -> tuple[float, float] | None:
    if stored_cell is ABSENT or expected_cell is ABSENT:
        return None
    try:
        return float(stored_cell), float(expected_cell)
    except ValueError:
        return None
