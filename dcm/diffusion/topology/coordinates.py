"""Reads the coordinates of stations from a file."""

import re
from collections.abc import Sequence

import numpy as np

from dcm.diffusion.topology.node_labels import read_labels
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.numerics.trigonometry import compute_sin_cos_pi
from dcm.tables import Projection, Table, normalize_name, project_table
from dcm.tables.labels import compute_label_key, normalize_label
from dcm.tables.measurements import reject_unmistakable_codes

LATITUDE_COLUMNS = ("latitude", "lat")
LONGITUDE_COLUMNS = ("longitude", "lon", "long", "lng")

_NUMBER = r"\d{1,3}(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"(?P<sign>[-+−NSEW])? ?(?P<degrees>{_NUMBER}) ?"
    rf"(?:[°º: ] ?(?:(?P<minutes>{_NUMBER}) ?(?:['’′: ] ?(?:(?P<seconds>{_NUMBER}) ?(?:[\"”″]|''|’’)?)?)?)?)?"
    r" ?(?P<hemisphere>[NSEW])?",
    re.IGNORECASE,
)
_ANGLE_NOTATION = re.compile(r"[°º:NSW]|E$|^E|\d \d\d?\b", re.IGNORECASE)  # never in a decimal number


def read_coordinates(
    file_name: str, content: bytes, labels: Sequence[str] | None, *, is_format_1: bool = False
) -> tuple[Sequence[str], FloatArray, Projection]:
    """Return the names and points of the stations in `labels`, or of all stations if it is None.

    Latitude and longitude are converted to points on the unit sphere. The projection holds only those
    stations' names and coordinates.
    """
    table = Table(file_name, content, expected_columns=(*LATITUDE_COLUMNS, "x"), is_format_1=is_format_1)
    axis_columns = [
        next((name for name in names if name in table), "") for names in (LATITUDE_COLUMNS, LONGITUDE_COLUMNS)
    ]
    if not (is_spherical := all(axis_columns)):
        axis_columns = ["x", "y"]
    other_columns = [column for column in table.columns if normalize_name(column) not in axis_columns]
    if not (other_columns and all(column in table for column in axis_columns)):
        raise InputError(f"{file_name} needs a column of stations, and latitude and longitude, or x and y")
    if not labels:
        other_columns = other_columns[:1]
        labels = read_labels(table, other_columns)[0]
    label_column, rows = _find_station_rows(table, other_columns, labels)
    if is_spherical:
        latitudes = _read_degrees(table, axis_columns[0], rows, "NS", 90)
        longitudes = _read_degrees(table, axis_columns[1], rows, "EW", 360)
        axes, points = [latitudes, longitudes], _convert_to_unit_vectors(latitudes, longitudes)
    else:
        axes = [_read_decimals(table, axis, rows, 1e100) for axis in axis_columns]
        points = np.column_stack(axes)
    row_values = dict(zip(axis_columns, axes, strict=True))
    return labels, points, project_table(table, [label_column, *axis_columns], rows, row_values)


def _convert_to_unit_vectors(latitudes: FloatArray, longitudes: FloatArray) -> FloatArray:
    sin_latitude, cos_latitude = compute_sin_cos_pi(latitudes / 180)
    sin_longitude, cos_longitude = compute_sin_cos_pi(longitudes / 180)
    return np.column_stack([cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude])


def _find_station_rows(table: Table, columns: list[str], labels: Sequence[str]) -> tuple[str, list[int]]:
    """Return whichever of `columns` contains the most labels, and the row of each label in it."""
    compute_key = normalize_label if table.is_format_1 else compute_label_key
    keys = set(map(compute_key, labels))
    cell_keys = {name: list(map(compute_key, table.read_text(name))) for name in columns}
    column = max(columns, key=lambda name: len(keys.intersection(cell_keys[name])))
    rows: dict[str, int] = {}
    for row, key in enumerate(cell_keys[column]):
        if key in keys and (rows.setdefault(key, row) != row or not key):
            raise table.create_cell_error(row, column, "is not a unique name: list each station once")
    if missing := [label for label in labels if compute_key(label) not in rows]:
        raise InputError(
            f"{table.name}, column {column}: the data's node {missing[0]!r} is missing: add its row"
        )
    for other_column, other_keys in cell_keys.items():
        is_conflicting = keys.issubset(other_keys) and any(
            other_keys[row] != key for key, row in rows.items()
        )
        if is_conflicting and not table.is_format_1:
            raise InputError(
                f"{table.name}: columns {column} and {other_column} both hold the data's node names, in "
                "different rows: delete the column that does not name the stations"
            )
    return column, [rows[compute_key(label)] for label in labels]


def _read_decimals(table: Table, column: str, rows: list[int], limit: float) -> FloatArray:
    values = table.read_numbers(column, allow_missing=True)[rows]
    if (is_invalid := ~(abs(values) <= limit)).any():
        problem = f"is not a coordinate between -{limit:g} and {limit:g}"
        raise table.create_cell_error(rows[is_invalid.argmax()], column, problem)
    reject_unmistakable_codes(table, column, values, rows)
    return values


def _read_degrees(table: Table, column: str, rows: list[int], hemispheres: str, limit: float) -> FloatArray:
    """Return angles in [-180, 180]. `hemispheres` holds the positive and the negative letter."""
    cells = table.read_text(column)
    if any(_ANGLE_NOTATION.search(cell) and _ANGLE.fullmatch(cell) for cell in cells):
        values = np.array([_parse_angle(cells[row], hemispheres) for row in rows])
        if (is_invalid := ~(abs(values) <= limit)).any():
            problem = f"is not a valid {column}: write it like 48.855 or 48°51'18{hemispheres[0]}"
            raise table.create_cell_error(rows[is_invalid.argmax()], column, problem)
    else:
        values = _read_decimals(table, column, rows, limit)
    return np.where(abs(values) > 180, values - np.copysign(360, values), values)


def _parse_angle(cell: str, hemispheres: str) -> float:
    """Return the angle in degrees, or NaN if `cell` is malformed."""
    if not (match := _ANGLE.fullmatch(cell)):
        return np.nan
    sign = ((match["sign"] or "") + (match["hemisphere"] or "")).upper()
    parts = [part.replace(",", ".") for part in match.group("degrees", "minutes", "seconds") if part]
    degrees, minutes, seconds = map(float, [*parts, "0", "0"][:3])
    if sign not in ("", *"+-−", *hemispheres) or max(minutes, seconds) >= 60 or "." in "".join(parts[:-1]):
        return np.nan
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if sign in ("-", "−", hemispheres[1]) else 1)
