"""Standard streams on which no write fails: they may be closed, broken, full, or unable to encode a text."""

import errno
import io
import os
import select
import sys
from collections.abc import Buffer
from typing import TextIO, override


class _NonRaisingFile(io.FileIO):
    """Discards the data of a failed write. `error` is the failure, unless the output merely has no reader."""

    error: OSError | None = None
    has_reader = True

    @override
    def write(self, data: Buffer, /) -> int:
        try:
            while True:
                try:
                    return os.write(self.fileno(), data)
                except BlockingIOError:  # another process has made the shared descriptor non-blocking
                    select.select([], [self], [])
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EBADF, errno.ECONNRESET):
                self.has_reader = False
            else:
                self.error = error
            return memoryview(data).nbytes


def protect_standard_streams() -> None:
    # A closed descriptor would be reused for a file, which would then receive the output of C libraries.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stdin is None:
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    if sys.stdout is sys.__stdout__:
        sys.stdout = open_output_stream(1, getattr(sys.stdout, "encoding", None))
    if sys.stderr is sys.__stderr__:
        sys.stderr = open_output_stream(2, getattr(sys.stderr, "encoding", None))


def open_output_stream(descriptor: int, encoding: str | None) -> io.TextIOWrapper:
    buffer = io.BufferedWriter(_NonRaisingFile(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, encoding, errors="backslashreplace", line_buffering=True)


def get_output_error(stream: TextIO | None = None) -> OSError | None:
    """Return the error, such as a full disk, that has discarded a part of `stream`, or of `sys.stdout`."""
    stream = stream or sys.stdout
    stream.flush()
    file = _find_raw_file(stream)
    return file.error if file else None


def is_output_lost(stream: TextIO) -> bool:
    return not has_reader(stream) or get_output_error(stream) is not None


def has_reader(stream: TextIO) -> bool:
    """False once a write has found the pipe or the descriptor closed."""
    file = _find_raw_file(stream)
    return file is None or file.has_reader


def _find_raw_file(stream: TextIO) -> _NonRaisingFile | None:
    file = getattr(getattr(stream, "buffer", None), "raw", None)
    return file if isinstance(file, _NonRaisingFile) else None
