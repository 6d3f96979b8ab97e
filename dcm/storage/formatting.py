"""Formats numbers and users' text for CSV files and terminals."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

type CsvValue = float | int | str | None


# With the line and paragraph separators, and surrogates, which UTF-8 can't encode.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

_REPR_SPELLINGS = [
    (re.compile(rb"e(?=\d)"), b"e+"),
    (re.compile(rb"e-(?=\d,)"), b"e-0"),
    (re.compile(rb"0\.0000(?<!\d0\.0000)(\d)(\d*)"), rb"\1.\2e-05"),
]
"""Where the shortest digits that msgspec writes are spelt differently by `repr`."""


def escape_formula(text: str) -> str:
    """Text that a spreadsheet would evaluate gets a leading apostrophe."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_csv_value(value: CsvValue) -> str:
    """Floats round-trip exactly. In text, control characters become escapes such as `\\x1b`."""
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else ""
    if isinstance(value, str):
        return escape_formula(_CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], value))
    return "" if value is None else str(value).lower()


def format_csv_line(
    values: Iterable[CsvValue], format_value: Callable[[CsvValue], str] = format_csv_value
) -> bytes:
    values = list(values)
    if len(values) > 1 and {*map(type, values)} <= {int, float}:
        return _format_numbers(values)
    line = io.StringIO()
    # With the default terminator "\r\n", csv quotes a cell that contains either character.
    csv.writer(line).writerow(map(format_value, values))
    return line.getvalue()[:-2].encode() + b"\n"


def _format_numbers(values: Sequence[CsvValue]) -> bytes:
    """The line that `format_csv_value` gives, several times faster."""
    line = msgspec.json.encode(values)[1:-1] + b","
    for pattern, replacement in _REPR_SPELLINGS:
        line = pattern.sub(replacement, line)
    return line[:-1].replace(b".e", b"e").replace(b"null", b"") + b"\n"


def format_matrix(matrix: NDArray[np.float64] | None) -> str:
    """A matrix on one short line."""
    if matrix is None:
        return "not a matrix"
    formatter = {"float": "{:.6g}".format}
    text = np.array2string(matrix, separator=", ", threshold=12, edgeitems=2, formatter=formatter)  # type: ignore[arg-type]
    return " ".join(text.split())
