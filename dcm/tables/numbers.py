"""Number formats in CSV files: decimal marks, digit grouping and missing values."""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

LIMIT_SIGN_PATTERN = re.compile(r"^(?:[<>]=?|[≤≥]) *")

_MISSING_VALUE_TOKENS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# Such as #DIV/0!, #NAME? and Err:502, and their translations such as #WERT!, #¡VALOR! and #NV.
_SPREADSHEET_ERROR_PATTERN = re.compile(
    r"#[¡¿]?[^\W\d][\w/.]{1,15}[!?]|#(?:NV|N/[BD]|N\.?D\.?|ERROR)|Err:\d{3}"
)

_OTHER_MARK = {".": ",", ",": "."}

NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?"
        rf"|[1-9]\d?\d?(?:(?:[{other_mark}]\d\d\d)+|(?:[ '’]\d\d\d)+)(?:[{mark}]\d*)?)"
    )
    for mark, other_mark in _OTHER_MARK.items()
}
"""By decimal mark. Digits may be grouped either by the other mark, or by spaces and apostrophes."""
ANY_NUMBER_PATTERN = re.compile("|".join(number.pattern for number in NUMBER_PATTERNS.values()))
NUMBER_TRANSLATIONS = {
    mark: str.maketrans(dict.fromkeys(".,' ’", "") | {mark: ".", "−": "-"}) for mark in _OTHER_MARK
}
"""By decimal mark, the table that converts a match of NUMBER_PATTERNS to Python's notation."""
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+−]?[1-9]\d?\d?[.,]\d\d\d")

_UNAMBIGUOUS_LINE_PATTERNS = {
    mark: re.compile(
        rf"^(?={NUMBER_PATTERNS[mark].pattern}$)(?!{NUMBER_PATTERNS[other_mark].pattern}$).+", re.MULTILINE
    )
    for mark, other_mark in _OTHER_MARK.items()
}
_PLAIN_COLUMN_PATTERNS = {mark: re.compile(rf"[-+0-9eE\n{mark}]*") for mark in _OTHER_MARK}


def is_missing_value(cell: str, *, include_errors: bool = True) -> bool:
    """`include_errors`: whether a spreadsheet's error value counts as missing."""
    return cell.lower() in _MISSING_VALUE_TOKENS or (
        include_errors and bool(_SPREADSHEET_ERROR_PATTERN.fullmatch(cell))
    )


def parse_number(text: str) -> float | None:
    """Return the value of `text` with a decimal point, or else with a decimal comma, or else None."""
    marks = (mark for mark, pattern in NUMBER_PATTERNS.items() if pattern.fullmatch(text))
    return next((float(text.translate(NUMBER_TRANSLATIONS[mark])) for mark in marks), None)


def find_decimal_marks(column_text: str) -> dict[str, int]:
    """Map each decimal mark that some cell requires to the offset of the first such cell.

    `column_text` has one cell per line.
    """
    possible_marks = [
        mark
        for mark, other_mark in _OTHER_MARK.items()
        if mark in column_text or re.search(rf"[{other_mark}]\d+[{other_mark}]", column_text)
    ]
    return {
        mark: match.start()
        for mark in possible_marks
        if (match := _UNAMBIGUOUS_LINE_PATTERNS[mark].search(column_text))
    }


def format_unambiguous_number(value: float) -> str:
    """Return text that is read as `value` whatever the other cells of the file are."""
    text = repr(value)
    return f"{text}0" if AMBIGUOUS_NUMBER_PATTERN.fullmatch(text) else text


def parse_plain_numbers(cells: list[str], column_text: str, decimal_mark: str) -> NDArray[np.float64] | None:
    """Fast path for a column without missing values or digit grouping. Return None for any other."""
    if _PLAIN_COLUMN_PATTERNS[decimal_mark].fullmatch(column_text):
        with suppress(ValueError):
            texts = cells if decimal_mark == "." else (cell.replace(",", ".") for cell in cells)
            return np.fromiter(map(float, texts), np.float64, len(cells))
    return None
