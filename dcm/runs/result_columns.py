"""The correspondence between the columns of rounds.csv and the arrays of a result, in both directions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ROW_LABELS = ("round", "signed")
"""The columns that follow from a row's index, and have no array."""
_ENTRY_COLUMN = re.compile(r"X_(\d+)_(\d+)(?:_(re|im))?")
_GROUP_COLUMN = re.compile(r"(weight|group_error)_(\d+)")


class _Location(NamedTuple):
    array_name: str
    indices: tuple[int, ...] = ()
    """Those after the round's."""
    complex_part: str | None = None


def _locate_column(column: str) -> _Location:
    if match := _ENTRY_COLUMN.fullmatch(column):
        return _Location("solution", (int(match[1]) - 1, int(match[2]) - 1), match[3])
    if match := _GROUP_COLUMN.fullmatch(column):
        return _Location(f"{match[1]}s", (int(match[2]) - 1,))
    return _Location(column)


def _select_view(array: NDArray[Any], location: _Location) -> NDArray[Any]:
    part: NDArray[Any] = array.imag if location.complex_part == "im" else array.real
    index: tuple[slice | int, ...] = (slice(None), *location.indices)
    return part[index]


def extract_columns(
    header: Sequence[str], arrays: Mapping[str, NDArray[Any]], signed_round_count: int
) -> dict[str, NDArray[Any]]:
    """Return views of `arrays`. A run that stopped before its first row may have no arrays."""
    locations = {column: _locate_column(column) for column in header if column not in _ROW_LABELS}
    columns = {
        column: _select_view(arrays[location.array_name], location) if arrays else np.empty(0)
        for column, location in locations.items()
    }
    columns["round"] = np.arange(max(map(len, columns.values()), default=0))
    columns["signed"] = columns["round"] < signed_round_count
    return {column: columns[column] for column in header}


def assemble_arrays(header: Sequence[str], table: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """Return the arrays of a `table` by row and column. Raises ValueError if `header` lacks an entry."""
    locations_by_array: dict[str, dict[int, _Location]] = {}
    for column_index, column in enumerate(header):
        if column not in _ROW_LABELS:
            location = _locate_column(column)
            locations_by_array.setdefault(location.array_name, {})[column_index] = location
    arrays = {}
    for name, locations in locations_by_array.items():
        is_complex = any(location.complex_part for location in locations.values())
        shape = [max(axis) + 1 for axis in zip(*(item.indices for item in locations.values()), strict=True)]
        if np.prod(shape, dtype=float) * (1 + is_complex) != len(set(locations.values())):
            raise ValueError(f"its header does not have one column for each entry of {name}")
        arrays[name] = np.zeros((len(table), *shape), complex if is_complex else float)
        for column_index, location in locations.items():
            _select_view(arrays[name], location)[:] = table[:, column_index]
    return arrays
