"""Detection of the rows of units that data loggers and laboratories put below the header."""

import re
from collections.abc import Sequence

from dcm.tables.header import normalize_name
from dcm.tables.numbers import ANY_NUMBER_PATTERN, LIMIT_SIGN_PATTERN, is_missing_value

MAX_UNIT_ROWS = 4
UNIT_SEARCH_ROWS = 100

# The start of a number, date or limit, except in units such as 1/s and 10^3/l; or a word for a non-detect.
_VALUE_PATTERN = re.compile(
    r"(?!\W*(?:1/[^\W\d]|10\^))\W*\d|[<>≤≥]"
    r"|(?:n\.?d\.?|b[dq]l|lo[dq]|non.?detect|not detected|trace|err(?:or)?|missing|-?inf)$",
    re.IGNORECASE,
)


def count_unit_rows(column_names: Sequence[str], leading_rows: Sequence[Sequence[str]]) -> int:
    """Return how many of the first rows hold no value, and have text above a column of numbers."""
    names = list(map(normalize_name, column_names))
    for index, row in enumerate(leading_rows[:MAX_UNIT_ROWS]):
        if any(map(_VALUE_PATTERN.match, row)):
            return index
        has_unit = set(row) <= {"-", ""}
        for column, cell in enumerate(row):
            if is_missing_value(cell):
                continue
            cells_below = [later_row[column] for later_row in leading_rows[index + 1 :]]
            # A label that recurs belongs to a data row, and another column's name to a second header.
            is_other_name = (key := normalize_name(cell)) != names[column] and key in names[:100]
            if cell in cells_below[MAX_UNIT_ROWS:] or (is_other_name and len(key) > 1):
                return index
            has_unit = has_unit or any(
                ANY_NUMBER_PATTERN.fullmatch(LIMIT_SIGN_PATTERN.sub("", other)) for other in cells_below
            )
        if not has_unit:
            return index
    return min(MAX_UNIT_ROWS, len(leading_rows))
