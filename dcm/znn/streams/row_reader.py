"""Samples-file CSV, read one line at a time: a producer may wait for each row's result before the next."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import BinaryIO

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.tables import Table, normalize_name
from dcm.tables.header import HEADER_SEARCH_LINES, SEPARATORS, Header, find_header, format_dialect_line
from dcm.tables.numbers import ANY_NUMBER_PATTERN
from dcm.tables.table import is_summary_label
from dcm.tables.units import MAX_UNIT_ROWS
from dcm.znn.equation.recorded_samples import find_time_column
from dcm.znn.problems.streamed.window import StreamProblem
from dcm.znn.streams.cell_parser import RowParser

MAX_LINE_LENGTH = 2**21
"""In characters: 256 for each entry of the largest sample."""

_COMMENT_PREFIX = "# "

type _Lines = Iterator[tuple[int, str | None]]


class _HeaderMismatch(InputError):
    """No later row can be read, so unlike the error of one row it ends the input."""


def _iterate_lines(file: BinaryIO) -> _Lines:
    """Yield each line with its number, or None for one that is too long. `file` stays open."""
    text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
    try:
        for line_number in count(1):
            if not (line := text.readline(MAX_LINE_LENGTH)):
                return
            is_too_long = False
            while len(line) == MAX_LINE_LENGTH and not line.endswith(("\n", "\r")):
                line, is_too_long = text.readline(MAX_LINE_LENGTH), True
            yield line_number, None if is_too_long else line.replace("\xa0", " ").replace("\u202f", " ")
    finally:
        if not file.closed:
            text.detach()


class _Columns:
    """A header that has the columns of a sample. The constructor raises InputError for any other."""

    def __init__(self, problem: StreamProblem, origin: str, header: Header) -> None:
        content = io.StringIO()
        content.write(format_dialect_line(",", None, None))
        csv.writer(content).writerows([header.cells, ["0"] * len(header.cells)])
        self._table = table = Table(origin, content.getvalue().encode())
        self._problem, self._header = problem, header
        names = [find_time_column(table), *problem.select_columns(table)]
        self._indices = list(map(table.get_column_index, names))
        self._parser = RowParser(header, names, problem.period)
        self._row_count = 0

    def parse_line(self, line: str | None) -> FloatArray | None:
        """Return t and the entries, or None for an empty row. Raises InputError for any other line."""
        if line is None:
            raise InputError(f"it exceeds the limit of {MAX_LINE_LENGTH:,} characters")
        if line.startswith(_COMMENT_PREFIX):
            raise InputError("it is a comment")
        separator, width = self._header.separator, len(self._header.cells)
        try:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True), [])
        except csv.Error as error:
            raise InputError(f"{error}: check the quotes in this row") from None
        if not any(row := [cell.strip() for cell in row]):
            return None
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"the header has {width} cells and this row {len(row)}: "
                f"check for a missing or extra {separator!r}"
            )
        if is_summary_label(row[0]):
            raise InputError(f"{row[0]!r} is a summary row")
        cells = [row[index] for index in self._indices]
        self._row_count += 1
        if self._row_count <= MAX_UNIT_ROWS and not any(map(ANY_NUMBER_PATTERN.fullmatch, cells)):
            self._table.unit_rows.append(row)
            try:
                self._problem.select_columns(self._table)
            except InputError as error:
                raise _HeaderMismatch(str(error)) from None
            raise InputError("it has no numbers, like a row of units")
        return self._parser.parse_row(cells)


class RowReader:
    def __init__(self, problem: StreamProblem, origin: str, warn: Callable[[str], None]) -> None:
        self._problem, self._origin, self._warn = problem, origin, warn
        self._expected_names = {"t", "time", *map(normalize_name, problem.column_names)}

    def read_rows(self, file: BinaryIO) -> Iterator[tuple[str, FloatArray]]:
        """Yield the location and the values of each row that can be parsed, and warn about the others."""
        lines = _iterate_lines(file)
        if (columns := self._read_header(lines)) is None:
            return
        for line_number, line in lines:
            location = f"{self._origin}, line {line_number}"
            try:
                values = columns.parse_line(line)
            except _HeaderMismatch:
                raise
            except InputError as error:
                # After a log rotation the header recurs, and its columns may have another order.
                if line and (new_columns := self._read_repeated_header(line, location)):
                    columns = new_columns
                elif not (line and line.startswith(_COMMENT_PREFIX)):
                    self._warn(describe_skipped_row(location, error))
                continue
            if values is not None:
                yield location, values

    def _find_header(self, line: str) -> Header:
        return find_header([line.removeprefix("\ufeff").removeprefix(_COMMENT_PREFIX)], self._expected_names)

    def _read_repeated_header(self, line: str, location: str) -> _Columns | None:
        """Raise InputError for a header that lacks a column: the rows below it would be misread."""
        header = self._find_header(line)
        if not (names := self._expected_names.intersection(map(normalize_name, header.cells))):
            return None
        try:
            return _Columns(self._problem, location, header)
        except InputError:
            if len(names) > 1 and header.separator != " " and not line.startswith(_COMMENT_PREFIX):
                raise
            return None

    def _read_header(self, lines: _Lines) -> _Columns | None:
        """Skip title rows. Return None if the input is empty, and raise InputError if data comes first."""
        previous_line, rejection, has_text = "", None, False
        for line_number, line in lines:
            if line is None or "\0" in line:
                raise InputError(
                    f"{self._origin}, line {line_number} is not CSV text: save the file as CSV UTF-8"
                )
            header = find_header([previous_line, line], self._expected_names)
            if not header.is_declared:
                header = self._find_header(line)
            if is_candidate := not self._expected_names.isdisjoint(map(normalize_name, header.cells)):
                try:
                    return _Columns(self._problem, self._origin, header)
                except InputError as error:
                    rejection = error
            has_text = has_text or bool(line.strip())
            min_number_count = 1 if rejection else len(self._problem.column_names)
            if line_number >= HEADER_SEARCH_LINES or (not is_candidate and _is_data(line, min_number_count)):
                break
            previous_line = line
        if not has_text:
            return None
        names = ",".join(["t", *self._problem.column_names[:20]]) + (
            ",..." if self._problem.column_names[20:] else ""
        )
        raise rejection or InputError(
            f"{self._origin} has no header: send the line {names} "
            "before the rows, as `tail -n +1 -f FILE` does"
        )


def describe_skipped_row(location: str, error: InputError) -> str:
    return f"{location} is skipped: {error}"


def _is_data(line: str, min_number_count: int) -> bool:
    cells = re.split(f'[{SEPARATORS}"]+', line.strip(f'{SEPARATORS}"\r\n'))
    number_count = sum(bool(ANY_NUMBER_PATTERN.fullmatch(cell)) for cell in cells)
    return number_count >= min_number_count and 2 * number_count > len(cells)
