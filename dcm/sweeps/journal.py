"""journal.jsonl: the append-only log of finished cells, from which an interrupted sweep resumes."""

import fcntl
import os
from collections.abc import Container
from pathlib import Path

import msgspec

from dcm.errors import InputError
from dcm.storage.atomic_files import write_all
from dcm.sweeps.cell import CellResult

JOURNAL_FILE = "journal.jsonl"


class Journal:
    """Holds an exclusive lock while it is open, so that only one process writes to a sweep directory."""

    def __init__(self, directory: Path, cells: Container[int]) -> None:
        path = directory / JOURNAL_FILE
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        self._file = os.fdopen(descriptor, "r+b", buffering=0)
        try:
            # Unlike flock, this lock is not inherited by forked cell processes, which may survive a kill.
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            self.close()
            raise InputError(f"another process is sweeping into {directory}: wait for it to exit") from None
        self.cell_results = self._read_results(cells)

    def add_result(self, cell: int, result: CellResult) -> None:
        """A retryable failure is not written, so that resuming runs its cell again."""
        self.cell_results[cell] = result
        if not result.is_retryable:
            write_all(self._file, msgspec.json.encode((cell, result)) + b"\n")

    def close(self) -> None:
        self._file.close()

    def _read_results(self, cells: Container[int]) -> dict[int, CellResult]:
        """Skip lines that a kill or a full disk has truncated."""
        cell_results, content = {}, self._file.read()
        for line in content.split(b"\n"):
            try:
                cell, result = msgspec.json.decode(line, type=tuple[int, CellResult])
            except ValueError:
                continue
            if cell in cells:
                cell_results[cell] = result
        if content and not content.endswith(b"\n"):
            write_all(self._file, b"\n")
        return cell_results
