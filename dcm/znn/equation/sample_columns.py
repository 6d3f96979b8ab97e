"""The columns of a samples file that hold matrix entries: P_1_2, its parts such as P_1_2_im, and dP_1_2."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.tables import Table, normalize_name
from dcm.tables.measurements import read_required_numbers, reject_unmistakable_codes
from dcm.znn.equation.time_series import iterate_entry_indices

_PART_WORDS = r"(?:re(?:al)?|im(?:ag(?:inary)?)?)(?:[_ ]part)?"
# Such as P_1_1_im, P_1_1.imag, Im P_1_1, imag(P_1_1), ImP_1_1 and P_im_1_1.
_PART_PATTERN = re.compile(rf"^({_PART_WORDS})[_ .(-]*|[_ .(\[-]*({_PART_WORDS})(?![a-z])[)\]]?")
# As numpy, pandas, MATLAB and spreadsheets write them: (1+2j), 1e-3-2i, 2j, 1+i.
_COMPLEX_CELL_PATTERN = re.compile(
    r"\(? ?(?:(?P<real>[-+−]?[\d.,]+(?:e[-+−]?\d+)?) ?(?=[-+−]))?"
    r"(?:\+(?=-))?(?P<sign>[-+−]?) ?(?P<imag>[\d.,]+(?:e[-+−]?\d+)?)?[ij] ?\)?",
    re.IGNORECASE,
)


class EntryColumns(NamedTuple):
    """Without `imaginary`, the cells of `real` may be complex."""

    real: str
    imaginary: str | None = None


type MatrixColumns = list[list[EntryColumns]]


def find_matrix_columns(table: Table, matrix_names: Sequence[str]) -> dict[str, MatrixColumns]:
    """Return the columns of each matrix, and those of each derivative that the file has, as in "dP"."""
    columns = {}
    split_names = {column: _split_part_name(table, column) for column in table.columns}
    for name in matrix_names:
        columns[name] = _arrange_columns(table, name, _find_entry_columns(table, name, split_names))
        if not table.is_format_1 and (
            derivative_columns := _find_entry_columns(table, f"d{name}", split_names)
        ):
            shape = len(columns[name]), len(columns[name][0])
            columns[f"d{name}"] = rows = _arrange_columns(table, f"d{name}", derivative_columns, shape)
            if (len(rows), len(rows[0])) != shape:
                raise InputError(f"{table.name}: d{name} has more entries than {name}: remove those columns")
    return columns


def list_column_names(columns: Mapping[str, MatrixColumns]) -> list[str]:
    return [name for rows in columns.values() for row in rows for entry in row for name in entry if name]


def read_matrix(table: Table, columns: MatrixColumns) -> NDArray[Any]:
    """Return an array of shape (samples, rows, columns), which is complex if any entry is."""
    rows = ([_read_entry(table, entry) for entry in row] for row in columns)
    return np.stack([np.stack(row, axis=1) for row in rows], axis=1)


def _read_entry(table: Table, columns: EntryColumns) -> NDArray[Any]:
    if columns.imaginary:
        real, imaginary = (
            read_required_numbers(table, column) for column in (columns.real, columns.imaginary)
        )
        return real + 1j * imaginary
    try:
        return read_required_numbers(table, columns.real)
    except InputError:
        cells = table.read_text(columns.real)
        matches = list(map(_COMPLEX_CELL_PATTERN.fullmatch, cells))
        if not any(matches):
            raise
    real_cells = [
        (match["real"] or "0") if match else cell for match, cell in zip(matches, cells, strict=True)
    ]
    imaginary_cells = [match["sign"] + (match["imag"] or "1") if match else "0" for match in matches]
    return _parse_part(table, columns.real, real_cells) + 1j * _parse_part(
        table, columns.real, imaginary_cells
    )


def _parse_part(table: Table, column: str, cells: list[str]) -> FloatArray:
    values = table.parse_numbers(column, cells, advice=", or 1+2j for a complex number")
    reject_unmistakable_codes(table, column, values, range(len(values)))
    return values


def _find_entry_columns(
    table: Table, matrix_name: str, split_names: Mapping[str, tuple[str, str]]
) -> dict[tuple[int, int, bool], str]:
    """Return the columns by one-based row and column, and by whether they hold an imaginary part."""
    prefix = "[_ ]?".join(matrix_name.lower())
    # An imaginary part under a name such as P_1_1_i or Pi_1_1 must not be ignored as an unrelated column.
    unit = "" if table.is_format_1 else "(?:[_ -]?[ij])?"
    candidate_pattern = re.compile(rf"{prefix}{unit}[_ -]?\d[\d_ -]*{unit}")
    entry_pattern = re.compile(rf"{prefix}[_ -]([1-9]\d{{0,5}})(?:[_ -]([1-9]\d{{0,5}}))?")
    columns_by_part: dict[tuple[int, int, bool], str] = {}
    for column, (entry_name, part_name) in split_names.items():
        is_imaginary = part_name.startswith("im")
        if not (
            candidate_pattern.fullmatch(entry_name)
            or (is_imaginary and re.match(rf"{prefix}(?![a-z])", entry_name))
        ):
            continue
        if not (match := entry_pattern.fullmatch(entry_name)):
            raise InputError(
                f"{table.name}: column {column[:40]} is not a valid entry name: write "
                f"{matrix_name}_ROW_COLUMN, counting from 1, and append _im for an imaginary part"
            )
        part = int(match[1]), int(match[2] or 1), is_imaginary
        if part in columns_by_part:
            raise InputError(
                f"{table.name}: columns {columns_by_part[part]} and {column} name the same entry: remove one"
            )
        columns_by_part[part] = column
    return columns_by_part


def _split_part_name(table: Table, column: str) -> tuple[str, str]:
    """Return the normalized name without its word for a real or imaginary part, and that word or ""."""
    name = normalize_name(column)
    if table.is_format_1 or not (match := _PART_PATTERN.search(name)):
        return name, ""
    return (name[: match.start()] + name[match.end() :]).rstrip(")"), match[1] or match[2]


def _arrange_columns(
    table: Table,
    matrix_name: str,
    columns_by_part: Mapping[tuple[int, int, bool], str],
    min_shape: tuple[int, int] = (1, 1),
) -> MatrixColumns:
    row_count, column_count = (
        max([min_shape[axis], *(part[axis] for part in columns_by_part)]) for axis in (0, 1)
    )
    entries = []
    for i, j in iterate_entry_indices((row_count, column_count)):
        real, imaginary = columns_by_part.get((i, j, False)), columns_by_part.get((i, j, True))
        if real is None or (imaginary is None and "re" in normalize_name(real)):
            suffix = "_im" if real else "_re" if imaginary else ""
            raise InputError(
                f"{table.name} has no column {matrix_name}_{i}_{j}{suffix}: each matrix entry needs a column"
                + (" for each of its two parts" if suffix else "")
            )
        entries.append(EntryColumns(real, imaginary))
    return [entries[start : start + column_count] for start in range(0, len(entries), column_count)]
