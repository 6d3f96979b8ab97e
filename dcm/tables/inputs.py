"""Reads an input of a regression, which holds either numbers or categories."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from dcm.tables.header import normalize_name
from dcm.tables.labels import compute_label_key
from dcm.tables.measurements import MissingCodes, list_numeric_codes, read_cells, read_measurements
from dcm.tables.numbers import ANY_NUMBER_PATTERN, is_missing_value, parse_number
from dcm.tables.table import Table

MAX_LEVEL_COUNT = 200
MAX_LEVEL_LENGTH = 100

# A number with a sign or unit, such as <0.5, $5, 45% or 3 m2.
_QUANTITY_PATTERN = re.compile(r"\W*\d[\d.,' ]*+(?:[eE][-+]?\d+)?(?P<unit>\D*|[^\d:/-]\D*\d)")


class InputColumn(NamedTuple):
    values: NDArray[np.float64]
    """The numbers, or indices into `levels`. NaN is a missing value."""
    levels: list[str] | None = None
    """The categories of a text column, sorted without regard to case."""


def read_input(table: Table, column: str, missing: MissingCodes) -> InputColumn:
    """Read a column without any number as categories. In any other column, text is an error."""
    codes = list_numeric_codes(missing)

    def is_measurement(cell: str) -> bool:
        return bool(ANY_NUMBER_PATTERN.fullmatch(cell)) and parse_number(cell) not in codes

    if any(map(is_measurement, table.cells[:100, table.get_column_index(column)].tolist())):
        return InputColumn(read_measurements(table, column, missing))
    cells = read_cells(table, column, missing)
    texts = [cell for cell in dict.fromkeys(cells) if parse_number(cell) not in codes]
    if any(map(is_measurement, texts)) or all(map(is_missing_value, texts)):
        return InputColumn(read_measurements(table, column, missing))
    # "None" is a common category, as in none, low and high.
    texts = [text for text in texts if text.lower() == "none" or not is_missing_value(text)]
    _check_levels(table, column, cells, texts)
    names = {text: normalize("NFC", text) for text in texts}
    levels = sorted(set(names.values()), key=normalize_name)
    indices = {text: levels.index(name) for text, name in names.items()}
    return InputColumn(np.array([indices.get(cell, np.nan) for cell in cells], np.float64), levels)


def read_declared_levels(
    table: Table, column: str, levels: Sequence[str], missing: MissingCodes
) -> NDArray[np.float64]:
    """Return each cell's index in `levels`, or NaN. Letter case and the format of an integer are ignored."""
    indices_by_key = {compute_label_key(level): index for index, level in enumerate(levels)}
    cells, codes = read_cells(table, column, missing), list_numeric_codes(missing)
    indices: dict[str, float] = {}
    for cell in dict.fromkeys(cells):
        indices[cell] = indices_by_key.get(compute_label_key(cell), math.nan)
        is_missing = (is_missing_value(cell) and cell.lower() != "none") or parse_number(cell) in codes
        if math.isnan(indices[cell]) and not is_missing:
            problem = (
                f"is not one of the column's data.levels ({', '.join(levels):.200}): correct it, declare it, "
                "or add it to data.missing"
            )
            raise table.create_cell_error(cells.index(cell), column, problem)
    return np.fromiter(map(indices.__getitem__, cells), np.float64, len(cells))


def _check_levels(table: Table, column: str, cells: list[str], texts: list[str]) -> None:
    quantities = [match for text in texts[:MAX_LEVEL_COUNT] if (match := _QUANTITY_PATTERN.fullmatch(text))]
    if (
        2 * len(quantities) > len(texts[:MAX_LEVEL_COUNT])
        and len({match["unit"] for match in quantities}) == 1
    ):
        problem = "is not a number: remove the unit or sign, or start each category with a letter"
        raise table.create_cell_error(cells.index(quantities[0][0]), column, problem)
    spellings: dict[str, str] = {}
    for text in texts:
        name = normalize("NFC", text)
        if (first_spelling := spellings.setdefault(normalize_name(name).rstrip("."), name)) != name:
            problem = f"is spelt {first_spelling!r} above: use one spelling"
        elif len(name) > MAX_LEVEL_LENGTH or len(spellings) > MAX_LEVEL_COUNT:
            problem = (
                f"exceeds the limit of {MAX_LEVEL_COUNT} categories of up to {MAX_LEVEL_LENGTH} characters: "
                "remove the column from data.inputs"
            )
        elif len(texts) == 1:
            problem = "is the column's only category: remove the column from data.inputs"
        else:
            continue
        raise table.create_cell_error(cells.index(text), column, problem)
