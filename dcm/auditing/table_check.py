"""Checks rounds.csv or nodes.csv against the rows that the audit derives."""

import csv
import os
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO

from dcm.storage.formatting import CsvValue, format_csv_line
from dcm.storage.run_directory import AuditFinding
from dcm.storage.table_comparison import compare_cells


class TableCheck:
    """Reads a CSV file, up to the size that it has now, in step with the expected rows.

    With `may_be_truncated`, as for a run that was killed, the file may end early, even within a line.
    """

    def __init__(
        self,
        file_name: str,
        file: BinaryIO,
        columns: Sequence[str],
        get_tolerance: Callable[[str], float],
        format_value: Callable[[CsvValue], str],
        may_be_truncated: bool,
    ) -> None:
        self._file_name = file_name
        self._file = file
        self._remaining_bytes = os.fstat(file.fileno()).st_size
        self._columns = columns
        self._get_tolerance = get_tolerance
        self._format_value = format_value
        self._may_be_truncated = may_be_truncated
        self._line_number = 0
        self.rounding_difference: AuditFinding | None = None
        """The first cell that differs within its tolerance, as it may on another machine."""
        self.partial_line_number: int | None = None
        self.has_all_rows = True
        """Whether the file has every expected row so far, in full."""
        self.check_rows([columns])

    @property
    def has_unread_bytes(self) -> bool:
        return self._remaining_bytes > 0

    def check_rows(self, expected_rows: Iterable[Sequence[CsvValue]]) -> None:
        for row in expected_rows:
            expected_line = format_csv_line(row, self._format_value)
            max_length = 2 * len(expected_line) + 1024
            # In format 1, a label may contain line breaks.
            stored_line = b"".join(self._read_line(max_length) for _ in range(expected_line.count(b"\n")))
            self._line_number += 1
            is_truncated = (
                self._may_be_truncated and not self._remaining_bytes and not stored_line.endswith(b"\n")
            )
            self.has_all_rows = not is_truncated
            if is_truncated and stored_line:
                self.partial_line_number = self._line_number
            if stored_line != expected_line and not (is_truncated and expected_line.startswith(stored_line)):
                self._check_cells(row, stored_line, is_truncated)

    def check_end(self) -> None:
        if self._remaining_bytes:
            detail = f"line {self._line_number + 1} has no certified round behind it"
            raise AuditFinding(self._file_name, "reported", detail)

    def _read_line(self, max_length: int) -> bytes:
        line = self._file.readline(min(max_length, self._remaining_bytes))
        self._remaining_bytes -= len(line)
        return line

    def _check_cells(self, row: Sequence[CsvValue], stored_line: bytes, is_truncated: bool) -> None:
        round_number = row[0] if self._columns[0] == "round" and isinstance(row[0], int) else None

        def create_finding(detail: str) -> AuditFinding:
            return AuditFinding(
                self._file_name, "reported", f"line {self._line_number}: {detail}", round_number
            )

        try:
            stored_cells = next(csv.reader([stored_line.decode(errors="replace")]), [])
        except csv.Error:
            stored_cells = []
        expected_cells = [self._format_value(value) for value in row]
        is_complete = len(stored_cells) == len(row) and stored_line.endswith(b"\n")
        is_prefix = is_truncated and 0 < len(stored_cells) <= len(row)
        if not (is_complete or is_prefix):
            raise create_finding(f"it should have {len(row)} cells, the first being {expected_cells[0]}")
        if is_truncated:  # complete the row from the expected one
            stored_cells[-1] += expected_cells[len(stored_cells) - 1][len(stored_cells[-1]) :]
            stored_cells += expected_cells[len(stored_cells) :]

        for value, cell in zip(row, compare_cells(self._columns, stored_cells, expected_cells), strict=True):
            if not cell.is_identical:
                (column,) = cell.path
                finding = create_finding(
                    f"{column} is {cell.stored[:40]!r}, but the evidence gives {cell.expected!r}"
                )
                if not (isinstance(value, float) and cell.is_within(self._get_tolerance(column))):
                    raise finding
                # Another machine may round a value differently, but spells it by the same rule.
                if not is_truncated and self._format_value(float(cell.stored)) != cell.stored:
                    raise finding
                self.rounding_difference = self.rounding_difference or finding
