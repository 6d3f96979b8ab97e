"""Terminal output. Text from a file is escaped, and never interpreted as markup or as a control sequence."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

_ASCII_SPELLINGS = {"±": "+/-", "×": "x", "−": "-", "≤": "<=", "≥": ">=", "·": "*", "…": "..."}


def escape_unprintable(text: str) -> str:
    """Escape control characters, and those that the encoding of the standard output lacks."""
    return "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    if character.isprintable() and character.encode(sys.stdout.encoding or "utf-8", "ignore"):
        return character
    return _ASCII_SPELLINGS.get(character) or ascii(character)[1:-1]


def print_error(message: str) -> None:
    print(f"dcm: {escape_unprintable(message)}", file=sys.stderr)


def print_warnings(warnings: Sequence[str]) -> None:
    """Print the reasons not to rely on a result, on the same stream as the result."""
    for warning in warnings:
        print(f"WARNING: {escape_unprintable(warning)}")


def print_table(rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> None:
    """Print aligned columns. Lines are not wrapped, so that a digest can be copied or searched for."""
    lines = [[escape_unprintable(cell) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {format_value(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(format_value, value)) or "none"
    return f"{value:.5g}" if isinstance(value, float) else str(value)
