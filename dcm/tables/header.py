"""Detection of a CSV file's separator and header row, which may follow title rows."""

import csv
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

HEADER_SEARCH_LINES = 100

SEPARATORS = "\t;|, "  # in order of precedence: commas and spaces also occur inside cells
_DIALECT_LINE_PATTERN = re.compile(
    r"# dcm: separator '([\t;|,])'(?: decimal '([.,])')?(?: line ([1-9]\d{0,8}))?\r?\n"
)


class Header(NamedTuple):
    separator: str
    line_number: int
    """The line, counted from 1, on which the header row ends."""
    cells: list[str]
    has_title: bool = False
    """Whether there is text above the header row, other than a dialect line."""
    is_declared: bool = False
    """Whether the file starts with a dialect line. Its header follows, and every later row is data."""
    decimal_mark: str | None = None
    """The mark that the dialect line declares for columns whose own cells are ambiguous."""
    source_line_number: int | None = None
    """In a published copy, the `line_number` of the original file. Lines are numbered as they were there."""


def normalize_name(name: str) -> str:
    """Normalize letter case, whitespace and Unicode form, so that names can be compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def format_dialect_line(separator: str, decimal_mark: str | None, source_line_number: int | None) -> str:
    """Return a first line that replaces detection, for a projection that would otherwise be misread."""
    decimal_clause = f" decimal '{decimal_mark}'" if decimal_mark else ""
    line_clause = f" line {source_line_number}" if source_line_number else ""
    return f"# dcm: separator '{separator}'{decimal_clause}{line_clause}\n"


def find_header(leading_lines: list[str], expected_names: set[str], separators: str = SEPARATORS) -> Header:
    """Parse `leading_lines` with each separator, and return the header that scores highest."""
    if len(leading_lines) > 1 and (dialect := _DIALECT_LINE_PATTERN.fullmatch(leading_lines[0])):
        reader = csv.reader(leading_lines[1:], delimiter=dialect[1])
        with suppress(csv.Error):
            cells = next(reader)
            return Header(
                dialect[1],
                1 + reader.line_num,
                cells,
                is_declared=True,
                decimal_mark=dialect[2],
                source_line_number=int(dialect[3]) if dialect[3] else None,
            )
    best_score: tuple[bool, bool, bool, int] = (False, False, False, -1)
    best_header = Header(",", 0, [])
    for separator in separators:
        if not (rows := _parse_leading_rows(leading_lines, separator)):
            continue
        width_counts = Counter(len(row) for row in reversed(rows.values()) if len(row) > 1)
        modal_width, modal_count = width_counts.most_common(1)[0] if width_counts else (1, 0)
        splits_rows = 2 * width_counts.total() >= len(rows)
        named_lines = [
            line for line, row in rows.items() if expected_names.intersection(map(normalize_name, row))
        ]
        # A title row has fewer cells than the rows below it, or is mostly empty.
        full_lines = [
            line for line, row in rows.items() if len(row) >= modal_width and 2 * row.count("") <= len(row)
        ]
        named_full_lines = [line for line in named_lines if line in full_lines]
        line_number = (named_full_lines or named_lines or (full_lines if splits_rows else []) or [*rows])[0]
        has_expected_name = bool(named_lines) and splits_rows
        # The rows of a file whose columns after the first are mostly empty end in a separator.
        is_sparse = separator != " " and 2 * sum(separator in line for line in leading_lines) > len(rows)
        score = (
            has_expected_name,
            bool(named_lines) and is_sparse and not splits_rows,
            splits_rows and separator != " ",
            modal_count if splits_rows else 0,
        )
        if score > best_score and (separator != " " or has_expected_name):
            has_title = line_number != min(rows)
            best_score, best_header = score, Header(separator, line_number, rows[line_number], has_title)
    return best_header


def _parse_leading_rows(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Return the non-empty rows, without trailing empty cells, keyed by the number of their last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {}
    with suppress(csv.Error):  # with the wrong separator, a long row exceeds the field size limit
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                # numpy.savetxt prefixes the header with "# ".
                rows[reader.line_num] = [cells[0].removeprefix("# "), *cells[1:]]
    return rows
