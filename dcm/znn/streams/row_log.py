"""An append-only table in a temporary file, so that the memory of a stream does not grow with its length."""

import os
import tempfile
import weakref
from functools import cached_property
from typing import BinaryIO

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.storage.atomic_files import write_all

_BUFFER_SIZE = 2**16


class RowLog:
    """Rows of `width` float64 values. A log of less than _BUFFER_SIZE bytes needs no file."""

    def __init__(self, width: int) -> None:
        self._width, self._row_size = width, 8 * width
        self._buffer = bytearray()
        self._written_count = 0

    def __len__(self) -> int:
        return self._written_count + len(self._buffer) // self._row_size

    def append_row(self, row: bytes) -> None:
        if len(self._buffer) >= _BUFFER_SIZE:
            self._flush()
        self._buffer += row

    def read_row(self, index: int) -> bytes:
        if index < self._written_count:
            return os.pread(self._file.fileno(), self._row_size, index * self._row_size)
        offset = (index - self._written_count) * self._row_size
        return bytes(self._buffer[offset : offset + self._row_size])

    def map_rows(self) -> FloatArray:
        """Return all rows. Those of a file take memory only when they are read."""
        if not self._written_count:
            return np.frombuffer(bytearray(self._buffer), "<f8").reshape(-1, self._width)
        self._flush()
        return np.asarray(np.memmap(self._file, "<f8", "c", shape=(len(self), self._width)))

    @cached_property
    def _file(self) -> BinaryIO:
        file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _flush(self) -> None:
        self._file.seek(0, os.SEEK_END)
        write_all(self._file, bytes(self._buffer))
        self._written_count = len(self)
        self._buffer.clear()
