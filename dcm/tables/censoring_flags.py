"""Reads the flags of `data.censored`, and detects a column of flags or limits that no key names."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError
from dcm.tables.header import normalize_name
from dcm.tables.measurements import ABOVE, BELOW, NON_DETECT_PATTERN, parse_side
from dcm.tables.numbers import LIMIT_SIGN_PATTERN, is_missing_value
from dcm.tables.table import Table

_TRUE_PATTERN = re.compile(r"1(?:[.,]0+)?|t|true|y|yes|wahr|vrai", re.IGNORECASE)
_FALSE_PATTERN = re.compile(r"0(?:[.,]0+)?|f|false|n|no|falsch|faux", re.IGNORECASE)
# Laboratories write J for an estimated value above the detection limit.
_WORD_SIDES = {"left": BELOW, "right": ABOVE} | dict.fromkeys(["=", "j", "d", "detect", "detected"], 0)

_FLAG_NAME_PATTERN = re.compile(
    r"censor|no[nt].?detect|less.?than|below.?(?:lo[dq]|m?dl|detect|limit)"
    r"|(?<![a-z\d])(?:is)?(?:cens?|nd|bdl|blq|below)(?![a-z])"
)
_DETECTED_NAME_PATTERN = re.compile(r"(?:is.?)?detect(?:ed)?(?:.?flag)?\??")
_QUALIFIER_NAME_PATTERN = re.compile(r"qual|flag|remark|comment|note|condition|cens?$")
_LIMIT_NAME_PATTERN = re.compile(
    r"(?:detection|reporting|quanti\w+).?limit|(?<![a-z])(?:lod|l?loq|m?dl|m?rl|pql)(?![a-z])"
)
_SAMPLE_ROWS, _MAX_DISTINCT_FLAGS = 200, 20
_MIN_ROWS_PER_LIMIT = 4


def merge_flags(
    table: Table, column: str, readings: NDArray[np.float64], sides: NDArray[np.int8]
) -> NDArray[np.int8]:
    """Combine the flags in `column` with `sides`, which come from the target's own cells."""
    cells = table.read_text(column)
    flag_sides = _parse_flags(column, dict.fromkeys(cells))
    for cell, side in flag_sides.items():
        if side is None:
            problem = "is not a flag for data.censored: write true or 1, false or 0, < or >"
            raise table.create_cell_error(cells.index(cell), column, problem)
    flags = np.fromiter(map(flag_sides.__getitem__, cells), np.int8)
    has_explicit_false = any(map(_FALSE_PATTERN.fullmatch, flag_sides))
    is_unknown = _flag_cells(cells, filter(is_missing_value, flag_sides if has_explicit_false else ()))
    for is_invalid, problem in (
        (is_unknown & ~np.isnan(readings) & (sides == 0), "does not say whether the reading is censored"),
        (flags * sides < 0, "contradicts the sign in the target"),
    ):
        if is_invalid.any():
            raise table.create_cell_error(int(is_invalid.argmax()), column, f"{problem} (data.censored)")
    return np.where(sides != 0, sides, flags)


def reject_undeclared_censoring(
    table: Table, readings: NDArray[np.float64], is_censored: NDArray[np.bool_], columns: Iterable[str]
) -> None:
    """Reject any of `columns` that evidently marks a row as censored for which `is_censored` is false."""
    for column in columns:
        is_marked, key = None, "censored"
        with suppress(InputError):  # the column holds something else, or its name occurs twice
            is_marked = _find_flagged_rows(table, column, readings)
            if is_marked is None and _LIMIT_NAME_PATTERN.search(normalize_name(column)):
                limits, key = table.read_numbers(column, allow_missing=True), "lower"
                is_marked = (readings <= limits) & (readings > limits).any()
        if is_marked is not None and (is_conflict := is_marked & ~is_censored).any():
            problem = (
                f'appears to mark a censored reading: set data.{key} = "{column}", '
                "or list the column in data.exclude"
            )
            raise table.create_cell_error(int(is_conflict.argmax()), column, problem)


def _parse_flags(column: str, cells: Collection[str]) -> dict[str, int | None]:
    """Map each distinct cell to its side, or to None if it is not a flag."""
    is_inverted = _DETECTED_NAME_PATTERN.fullmatch(normalize_name(column))
    true_side, false_side = (0, BELOW) if is_inverted else (BELOW, 0)

    def parse_flag(cell: str) -> int | None:
        if _TRUE_PATTERN.fullmatch(cell):
            return true_side
        if _FALSE_PATTERN.fullmatch(cell):
            return false_side
        if LIMIT_SIGN_PATTERN.fullmatch(cell):
            return parse_side(cell)
        if NON_DETECT_PATTERN.fullmatch(cell):
            return BELOW
        return 0 if is_missing_value(cell) else _WORD_SIDES.get(cell.lower())

    return {cell: parse_flag(cell) for cell in cells}


def _find_flagged_rows(table: Table, column: str, readings: NDArray[np.float64]) -> NDArray[np.bool_] | None:
    """Return the rows that `column` marks as censored, or None if it does not evidently hold such flags."""
    if len(set(table.cells[:_SAMPLE_ROWS, table.get_column_index(column)].tolist())) > _MAX_DISTINCT_FLAGS:
        return None
    name, cells = normalize_name(column), table.read_text(column)
    sides = _parse_flags(column, set(cells))
    flags = {cell for cell, side in sides.items() if side}
    unknown_cells = {cell for cell, side in sides.items() if side is None}
    if has_flag_name := _has_flag_name(table, name):
        if not unknown_cells:
            return _flag_cells(cells, flags)
        if len(sides) == 2 and len(unknown_cells) == 1 and "" in sides:  # a mark such as x or *
            return _flag_cells(cells, unknown_cells)
    # Under another name, a word may be a level of a category, such as U for urban or ND for North Dakota.
    is_qualifier = has_flag_name or _QUALIFIER_NAME_PATTERN.search(name)
    words = {
        cell for cell in flags if LIMIT_SIGN_PATTERN.fullmatch(cell) or NON_DETECT_PATTERN.fullmatch(cell)
    }
    if 0 < len(words) < len(sides) and (is_qualifier or not unknown_cells):
        return _flag_cells(cells, words)
    if is_qualifier and flags and not unknown_cells:
        is_flagged = _flag_cells(cells, flags)
        return is_flagged if _are_limits(readings, is_flagged) else None
    return None


def _has_flag_name(table: Table, name: str) -> bool:
    """The suffix "cen" must follow the name of an analyte, as in ZnCen beside Zn or ZnConc."""
    if _FLAG_NAME_PATTERN.search(name) or _DETECTED_NAME_PATTERN.fullmatch(name):
        return True
    if not (match := re.fullmatch(r"(.+)cens?", name)):
        return False
    analyte_pattern = re.compile(re.escape(match[1]) + r"(?:(?![a-z])|conc|val|res)")
    return any(analyte_pattern.match(normalize_name(column)) for column in table.columns)


def _are_limits(readings: NDArray[np.float64], is_flagged: NDArray[np.bool_]) -> bool:
    """Return whether the flagged rows repeat a few values that are rare in the other rows."""
    values = readings[is_flagged & ~np.isnan(readings)]
    limits = np.unique(values)
    other_count = int(np.isin(readings[~is_flagged], limits).sum())
    return len(values) >= _MIN_ROWS_PER_LIMIT * max(len(limits), other_count, 1)


def _flag_cells(cells: list[str], values: Iterable[str]) -> NDArray[np.bool_]:
    return np.fromiter(map(set(values).__contains__, cells), np.bool_, len(cells))
