"""What only a format 1 run directory needs.

Its reader also lacks the rules that `Table.is_format_1` turns off: it skips no units, matches no
zero-padded labels, sorts rows by time, and rejects no likely code, row counter or clock change.
"""

import re

from dcm.tables.times import starts_with_numbers

_COMPACT_PATTERN = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[012])[0-3]\d(?:[T _]?\d{4}(?:\d\d)?Z?)?")


def is_numeric_column(cells: list[str]) -> bool:
    """Format 1 reads YYYYMM and YYYYMMDDHH as plain numbers."""
    return starts_with_numbers(cells) and not all(map(_COMPACT_PATTERN.fullmatch, cells))
