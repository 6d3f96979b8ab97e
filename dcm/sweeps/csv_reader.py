"""Reads the complete rows of a stored CSV file."""

import csv
import io
from collections.abc import Iterator
from typing import BinaryIO

from dcm.storage.run_directory import AuditFinding


class CompleteRowReader:
    """Omits a last row without a line terminator: a truncated number is still a number, but a wrong one."""

    def __init__(self, name: str, file: BinaryIO) -> None:
        self.name = name
        self.is_truncated = False
        """Whether a row was omitted. It is valid once every row has been read."""
        self._is_exhausted = False
        self._rows = csv.reader(self._read_lines(file))

    def __iter__(self) -> Iterator[list[str]]:
        return iter(self.read_row, None)

    def read_row(self) -> list[str] | None:
        try:
            row = next(self._rows, None)
        except csv.Error as error:
            raise AuditFinding(self.name, "format", f"it is not valid CSV: {error}") from None
        if row is not None and self._is_exhausted:  # the file ends inside a quoted value
            self.is_truncated = True
            return None
        return row

    def _read_lines(self, file: BinaryIO) -> Iterator[str]:
        with io.TextIOWrapper(file, "utf-8-sig", errors="backslashreplace", newline="") as text:
            for line in text:
                if line.endswith(("\n", "\r")):
                    yield line
                else:
                    self.is_truncated = True
        self._is_exhausted = True
