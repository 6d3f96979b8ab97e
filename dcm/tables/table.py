"""A CSV file or a sheet as rows of cells, with the source line number of each row."""

import csv
import re
from array import array
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError, describe_unknown_name
from dcm.tables import format_1
from dcm.tables.decoding import FileOptions, decode_file
from dcm.tables.header import HEADER_SEARCH_LINES, SEPARATORS, Header, find_header, normalize_name
from dcm.tables.numbers import (
    AMBIGUOUS_NUMBER_PATTERN,
    ANY_NUMBER_PATTERN,
    NUMBER_PATTERNS,
    NUMBER_TRANSLATIONS,
    find_decimal_marks,
    is_missing_value,
    parse_plain_numbers,
)
from dcm.tables.size_limits import MAX_CELLS
from dcm.tables.times import DATE_FORMAT_HINT, Timestamps, is_numeric_column, parse_timestamps
from dcm.tables.units import UNIT_SEARCH_ROWS, count_unit_rows
from dcm.tables.workbooks import is_workbook

CELLS_PER_CHUNK = 50_000

_LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SUMMARY_LABEL_PATTERN = re.compile(r"(?:(?:grand )?totals?|sum|average):?", re.IGNORECASE)
_STATISTIC_LABEL_PATTERN = re.compile(
    r"(?:mean|avg|median|min(?:imum)?|max(?:imum)?|count|std"
    r"|st(?:d|andard)?\.? ?dev(?:iation)?|summe|mittelwert)[.:]?",
    re.IGNORECASE,
)


def is_summary_label(cell: str) -> bool:
    """Return whether `cell`, at the start of a row of numbers, marks a total or a statistic."""
    return bool(_SUMMARY_LABEL_PATTERN.fullmatch(cell) or _STATISTIC_LABEL_PATTERN.fullmatch(cell))


class Table:
    """A file's columns, looked up by case-insensitive name. Row indices start at 0 and skip empty lines.

    If `expected_columns` is given, the header contains at least one of those names. That distinguishes it
    from any title rows above it.
    """

    def __init__(
        self,
        name: str,
        content: bytes,
        expected_columns: Collection[str] = (),
        *,
        options: FileOptions | None = None,
        allow_units: bool = True,
        is_format_1: bool = False,
    ) -> None:
        """`is_format_1` turns off the rules that would change or reject what a format 1 run has read."""
        self.is_workbook = is_workbook(content)
        # A workbook is stored in a run directory as CSV, under its own name with that suffix appended.
        self.name = re.sub(r"(?i)(\.(?:xls[xm]?|ods))\.csv$", r"\1", name) if self.is_workbook else name
        self.content, self.expected_columns, self.options = content, expected_columns, options
        self.allow_units, self.is_format_1 = allow_units, is_format_1
        self.has_skipped_text = False
        """Whether comments, units or dropped rows are missing from `cells`."""
        self.unit_rows: list[list[str]] = []
        """The rows of units below the header, which are missing from `cells`."""
        self.inferred_decimal_mark: str | None = None
        """The mark with which an ambiguous column has been read, if any."""
        expected_names = set(map(normalize_name, expected_columns))
        text = decode_file(self.name, content, options, expected_names)
        lines = map(itemgetter(0), _LINE_PATTERN.finditer(text))
        leading_lines = list(islice(lines, 4))
        if sum(map(len, leading_lines)) < 100_000:
            leading_lines += islice(lines, HEADER_SEARCH_LINES - 4)
        self.header = header = find_header(
            leading_lines, expected_names, "," if self.is_workbook else SEPARATORS
        )
        self._validate_header(header)
        self.columns = [cell for cell in header.cells if cell]
        self._column_indices: dict[str, list[int]] = {}
        for index, cell in enumerate(header.cells):
            self._column_indices.setdefault(normalize_name(cell), []).append(index)
        line_numbers = array("q")
        rows = self._iterate_rows(chain(leading_lines[header.line_number :], lines), header, line_numbers)
        self.cells = self._read_cells(rows, header)
        self.line_numbers: NDArray[np.int64] = np.frombuffer(line_numbers, np.int64)
        if header.is_declared:
            return
        self._reject_non_data_rows()
        if allow_units and not is_format_1:
            leading_rows = self.cells[:UNIT_SEARCH_ROWS].tolist()
            if unit_row_count := count_unit_rows(header.cells, leading_rows):
                self.unit_rows = leading_rows[:unit_row_count]
                self.keep_rows(slice(unit_row_count, None))

    @property
    def is_published_copy(self) -> bool:
        """Whether `data.sheet` and `data.exclude` have already been applied to this file."""
        return self.header.source_line_number is not None

    def keep_rows(self, rows: slice | NDArray[np.bool_]) -> None:
        """Drop all other rows. Call it before any column is parsed."""
        self.cells, self.line_numbers = self.cells[rows], self.line_numbers[rows]
        self.has_skipped_text = True

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __contains__(self, column: str) -> bool:
        return normalize_name(column) in self._column_indices

    def get_line_number(self, row: int) -> int:
        """Return the line of the file, counted from 1, on which `row` starts."""
        return int(self.line_numbers[row])

    def create_cell_error(self, row: int, column: str, problem: str) -> InputError:
        """Create an error whose message locates and quotes a cell, followed by `problem`."""
        cell = self.cells[row, self.get_column_index(column)]
        quoted_cell = repr(cell[:40]) if cell else "the empty cell"
        location = f"{self.name}, line {self.get_line_number(row)}, column {column}"
        return InputError(f"{location}: {quoted_cell} {problem}")

    def require_column_names(self) -> None:
        """Reject unnamed columns that have values, except the first, which often holds row numbers."""
        for index in self._column_indices.get("", ()):
            if index and (self.cells[:, index] != "").any():
                raise InputError(f"{self.name}: column {index + 1} has values but no name: add a name")

    def read_text(self, column: str) -> list[str]:
        """Return the cells without surrounding whitespace, and with no-break spaces replaced by spaces."""
        return list(self.cells[:, self.get_column_index(column)].tolist())

    def read_numbers(self, column: str, *, allow_missing: bool = False) -> NDArray[np.float64]:
        """Return each cell as the nearest float. With `allow_missing`, missing values are NaN."""
        return self.parse_numbers(column, self.read_text(column), allow_missing=allow_missing)

    def parse_numbers(
        self, column: str, cells: list[str], *, allow_missing: bool = False, advice: str = ""
    ) -> NDArray[np.float64]:
        """Like `read_numbers`, for edited `cells` of `column`. `advice` ends the error for a text cell."""
        column_text = "\n".join(cells)
        decimal_mark = self._detect_decimal_mark(column, cells, column_text)
        values = parse_plain_numbers(cells, column_text, decimal_mark)
        if values is None:
            values = np.full(len(cells), np.nan)
            number_pattern = NUMBER_PATTERNS[decimal_mark]
            translation = NUMBER_TRANSLATIONS[decimal_mark]
            for row, cell in enumerate(cells):
                if number_pattern.fullmatch(cell):
                    values[row] = float(cell.translate(translation))
                elif not is_missing_value(cell):
                    problem = f"is not a number: use the format -1234{decimal_mark}5{advice}"
                    raise self.create_cell_error(row, column, problem)
                elif not allow_missing:
                    raise self.create_cell_error(row, column, "is a missing value: a number is required")
        if (is_infinite := np.isinf(values)).any():
            raise self.create_cell_error(int(is_infinite.argmax()), column, "is too large for a 64-bit float")
        return values

    def read_times(self, column: str) -> NDArray[np.float64]:
        """Return seconds: numbers unchanged, dates since 1970 UTC, and clock times since midnight."""
        return self.read_timestamps(column).seconds

    def read_timestamps(self, column: str) -> Timestamps:
        cells = self.read_text(column)
        if not (format_1.is_numeric_column if self.is_format_1 else is_numeric_column)(cells):
            return parse_timestamps(cells, lambda row, problem: self.create_cell_error(row, column, problem))
        seconds = self.parse_numbers(column, cells)
        if "date" in normalize_name(column) and seconds.min() > 20_000 and seconds.max() < 80_000:
            problem = f"appears to be a spreadsheet serial date (a count of days): {DATE_FORMAT_HINT}"
            raise self.create_cell_error(0, column, problem)
        return Timestamps(seconds, "number")

    def _detect_decimal_mark(self, column: str, cells: list[str], column_text: str) -> str:
        """Resolve cells such as 1.234 from the column's other cells, or else from the other columns."""
        if mark_offsets := find_decimal_marks(column_text):
            return min(mark_offsets, key=mark_offsets.__getitem__)
        if not AMBIGUOUS_NUMBER_PATTERN.search(column_text):
            return "."
        ambiguous_rows = (row for row, cell in enumerate(cells) if AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell))
        if (ambiguous_row := next(ambiguous_rows, None)) is None:
            return "."
        marks = {self.header.decimal_mark} if self.header.decimal_mark else self.decimal_marks
        if not marks and self.header.separator in ", " and "," not in column_text:
            marks = {"."}
        if len(marks) != 1:
            problem = "is ambiguous: remove the mark if it separates thousands, or append a 0 to the decimals"
            raise self.create_cell_error(ambiguous_row, column, problem)
        [self.inferred_decimal_mark] = marks
        return self.inferred_decimal_mark

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that some cell of the file requires."""
        return {mark for cells in self.cells.T for mark in find_decimal_marks("\n".join(cells.tolist()))}

    def get_column_index(self, column: str) -> int:
        if not (indices := self._column_indices.get(normalize_name(column))):
            raise InputError(f"{self.name}: {describe_unknown_name('column', column, self.columns)}")
        index, *duplicates = indices
        if duplicates:
            raise InputError(
                f"{self.name}: columns {index + 1} and {duplicates[0] + 1} are both named {column}: "
                "rename one"
            )
        return index

    def _validate_header(self, header: Header) -> None:
        if (
            self.options
            and self.options.sheet is not None
            and not (self.is_workbook or self.is_published_copy)
        ):
            raise InputError(f"data.sheet: {self.name} is not a workbook: remove the key")
        if not any(header.cells):
            raise InputError(f"{self.name} is empty: expected a row of column names, then rows of values")
        if not header.is_declared and all(
            ANY_NUMBER_PATTERN.fullmatch(cell) for cell in header.cells if cell
        ):
            raise InputError(
                f"{self.name}, line {header.line_number}: the first row contains only numbers: "
                "put column names above it"
            )

    def _read_cells(self, rows: Iterator[list[str]], header: Header) -> np.ndarray:
        # Converted in chunks: as Python strings, the cells would need four times the memory.
        rows_per_chunk = 1 + CELLS_PER_CHUNK // len(header.cells)
        chunks = iter(lambda: list(islice(rows, rows_per_chunk)), [])
        arrays = [np.strings.strip(np.array(chunk, dtype=np.dtypes.StringDType())) for chunk in chunks]
        if not arrays:
            raise InputError(
                f"{self.name} has no rows of values below the header on line {header.line_number}"
            )
        return np.concatenate(arrays)

    def _iterate_rows(
        self, lines: Iterator[str], header: Header, line_numbers: array[int]
    ) -> Iterator[list[str]]:
        """Yield the data rows, and append the line number of each to `line_numbers`."""
        # pandas.read_csv pads short rows, which hides a missing cell, and it does not report line numbers.
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
        width = len(header.cells)
        max_row_count = MAX_CELLS // width
        line_number = first_line_number = (header.source_line_number or header.line_number) + 1
        try:
            for row in reader:
                has_valid_width = len(row) == width or (len(row) > width and not "".join(row[width:]).strip())
                if has_valid_width and (row[0].strip() or "".join(row).strip()):
                    line_numbers.append(line_number)
                    if len(line_numbers) > max_row_count:
                        raise InputError(
                            f"{self.name} exceeds the limit of {MAX_CELLS:,} cells: use a subset of it"
                        )
                    yield row[:width]
                elif row and row[0].startswith("# "):
                    self.has_skipped_text = True
                elif "".join(row).strip():
                    raise InputError(
                        f"{self.name}, line {line_number}: the header has {width} cells and this row "
                        f"{len(row)}: check for a missing or extra {header.separator!r}"
                    )
                line_number = first_line_number + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line_number}: {error}: check the quotes in this row"
            ) from None

    def _reject_non_data_rows(self) -> None:
        labels = self.cells[:, 0]
        is_comment = np.strings.startswith(labels, "# ")
        if is_comment.any() and not is_comment.all():
            raise InputError(
                f"{self.name}, line {self.get_line_number(int(is_comment.argmax()))}: this may be a comment "
                "or a row, as it starts with '# ' and has as many cells as the header: "
                "delete the line or the '#'"
            )
        # A word such as Max may also be a name, so it marks a summary only in a row of numbers.
        is_statistic = (
            not self.is_format_1
            and _STATISTIC_LABEL_PATTERN.fullmatch(labels[-1])
            and any(map(ANY_NUMBER_PATTERN.fullmatch, self.cells[-1].tolist()))
        )
        if (is_statistic or _SUMMARY_LABEL_PATTERN.fullmatch(labels[-1])) and labels[-1] not in labels[:-1]:
            raise InputError(
                f"{self.name}, line {self.get_line_number(-1)}: {labels[-1]!r} is a summary row: delete it"
            )
