"""Reads a column of measurements: numbers, missing-value codes and, in a target, limits such as <0.5."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from dcm.tables.missing_codes import UNMISTAKABLE_CODES, find_likely_code
from dcm.tables.numbers import LIMIT_SIGN_PATTERN, parse_number
from dcm.tables.table import Table

MAX_VALUE_MAGNITUDE = 1e30
BELOW, ABOVE = -1, 1
"""The side of its limit on which a censored value lies. An uncensored value has the side 0."""
NON_DETECT_PATTERN = re.compile(
    r"uj?|n\.?d\.?|b[dq]l|blo?[dq]|no[nt].?detect(?:ed)?"
    r"|(?:<|below) ?(?:lo[dq]|lloq|m?[dr]l|detection(?: limit)?)",
    re.IGNORECASE,
)
"""The words with which laboratories report a value below its limit."""

type MissingCodes = Sequence[float | str] | None
"""The value of `data.missing`. Unless it is empty, a likely code that it does not list is rejected."""


def read_measurements(
    table: Table, column: str, missing: MissingCodes, note: str = ""
) -> NDArray[np.float64]:
    """Return the numbers in `column`, with NaN for missing values. `note` ends the error for a text cell."""
    values = _parse_cells(table, column, read_cells(table, column, missing), missing, note)
    reject_likely_codes(table, column, values, missing)
    return values


def read_censored_measurements(
    table: Table, column: str, missing: MissingCodes, *, has_limit_column: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    """Return the number and the side of each cell. The caller must call `reject_likely_codes`.

    With `has_limit_column`, a word such as ND is NaN with the side BELOW.
    """
    cells = read_cells(table, column, missing)
    sides = np.zeros(len(cells), np.int8)
    if has_limit_column:
        for row, cell in enumerate(cells):
            if NON_DETECT_PATTERN.fullmatch(cell):
                sides[row], cells[row] = BELOW, ""
    column_text = "".join(cells)
    if any(sign in column_text for sign in "<>≤≥"):
        for row, cell in enumerate(cells):
            if sign := LIMIT_SIGN_PATTERN.match(cell):
                sides[row], cells[row] = parse_side(sign[0]), cell[sign.end() :]
                if not any(map(str.isdigit, cells[row])):
                    raise table.create_cell_error(row, column, "has no limit: write it like <0.5")
    note = "; write a non-detect as its limit, like <0.5, or name a column of limits in data.lower"
    return _parse_cells(table, column, cells, missing, note), sides


def parse_side(limit_sign: str) -> int:
    return BELOW if "<" in limit_sign or "≤" in limit_sign else ABOVE


def list_numeric_codes(missing: MissingCodes) -> list[float]:
    codes = (parse_number(code) if isinstance(code, str) else code for code in missing or ())
    return [code for code in codes if code is not None]


def read_cells(table: Table, column: str, missing: MissingCodes) -> list[str]:
    """Return the text of `column`, in which the strings of `missing` are replaced by empty cells."""
    cells = table.read_text(column)
    if codes := {code.strip().casefold() for code in missing or () if isinstance(code, str)}:
        return ["" if cell.casefold() in codes else cell for cell in cells]
    return cells


def reject_likely_codes(
    table: Table,
    column: str,
    values: NDArray[np.float64],
    missing: MissingCodes,
    limits: Collection[float] = (),
) -> None:
    """A value that equals one of `limits` is a saturated reading, not a code."""
    if table.is_format_1 or (missing is not None and not missing):
        return
    for limit in filter(math.isfinite, limits):
        values = np.where(values == limit, np.nextafter(limit, math.inf), values)
    if (row := find_likely_code(values)) is not None:
        problem = (
            f"is far from the column's other values and is a common code for a missing value: add "
            f"{str(values[row]).removesuffix('.0')} to data.missing, or set data.missing = [] if it is a "
            "measurement"
        )
        raise table.create_cell_error(row, column, problem)


def read_required_numbers(table: Table, column: str) -> NDArray[np.float64]:
    """Read a column in which no value may be missing, whether as an empty cell or as a code."""
    values = table.read_numbers(column)
    reject_unmistakable_codes(table, column, values, range(len(values)))
    return values


def reject_unmistakable_codes(
    table: Table, column: str, values: NDArray[np.float64], rows: Sequence[int]
) -> None:
    """Check the `values` of `rows` in a file that has no key like `data.missing`."""
    if table.is_format_1 or values.min() == values.max():
        return
    if (index := find_likely_code(values, UNMISTAKABLE_CODES)) is not None:
        problem = (
            "is far from the column's other values and is a common code for a missing value: "
            "enter the true value, or append a nonzero decimal if it is a measurement"
        )
        raise table.create_cell_error(rows[index], column, problem)


def _parse_cells(
    table: Table, column: str, cells: list[str], missing: MissingCodes, note: str = ""
) -> NDArray[np.float64]:
    advice = ", or add it to data.missing if it marks a missing value"
    values = table.parse_numbers(column, cells, allow_missing=True, advice=advice + note)
    for code in list_numeric_codes(missing):
        values[values == code] = np.nan
    if (is_too_large := abs(values) > MAX_VALUE_MAGNITUDE).any():
        problem = f"exceeds {MAX_VALUE_MAGNITUDE:g}: rescale the column{advice}"
        raise table.create_cell_error(int(is_too_large.argmax()), column, problem)
    return values
