"""The file that stores an embedded chain: its blocks from number 1, each appended when it is mined.

A block holds one transaction, and the chain's rules determine every field of both except the transaction's
data and signature. The file stores those, with the expected hash of the rebuilt block:

    data size (4 bytes) | its complement (4) | block hash (32) | r (32) | s (32) | v (2) | data

The encoding is flat and canonical. The complement distinguishes a corrupted size from a truncated file.
"""

import stat
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from chain.types import ChainError

MIN_PROGRESS_SIZE = 2**21
"""Reading a smaller file reports no progress: its replay takes a few seconds at most."""
FILE_NAME = "blocks.bin"
MAX_DATA_SIZE = 1 << 20

_SIZE_PREFIX = struct.Struct(">II")
_FIXED_FIELDS = struct.Struct(">32s32s32sH")
_UINT32_MASK = 0xFFFFFFFF


class StoredBlock(NamedTuple):
    hash: bytes
    r: int
    s: int
    v: int
    data: bytes


class BlockWriter:
    """Creates the file in `directory`. Raises `FileExistsError` if it exists."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._file = (directory / FILE_NAME).open("xb", buffering=0)
        self._file_size = 0

    def append_block(self, block: StoredBlock) -> None:
        """Write the whole block, without fsync, or raise `OSError` and leave the file unchanged."""
        data_size = len(block.data)
        fields = _FIXED_FIELDS.pack(block.hash, block.r.to_bytes(32), block.s.to_bytes(32), block.v)
        unwritten = _SIZE_PREFIX.pack(data_size, data_size ^ _UINT32_MASK) + fields + block.data
        self._file.seek(self._file_size)
        try:
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
        except OSError:
            self._file.truncate(self._file_size)
            raise
        self._file_size = self._file.tell()

    def close(self) -> None:
        self._file.close()


class BlockReader:
    """Iterates over the untrusted file in `directory`. Sets `is_truncated` if it ends inside a block."""

    def __init__(self, directory: Path, progress: Callable[[int, int], None] | None = None) -> None:
        self.path = directory / FILE_NAME
        self._progress = progress
        self.is_truncated = False

    def __iter__(self) -> Iterator[StoredBlock]:
        try:
            # A symbolic link can point outside the directory, and a pipe or device can be unbounded.
            status = self.path.lstat()
            file_size = status.st_size
            if not stat.S_ISREG(status.st_mode):
                raise ChainError("not a regular file")
            with self.path.open("rb") as file:
                while prefix := file.read(_SIZE_PREFIX.size):
                    data_size = _decode_data_size(prefix) if len(prefix) == _SIZE_PREFIX.size else 0
                    expected_size = _FIXED_FIELDS.size + data_size
                    content = file.read(expected_size)
                    if len(content) < expected_size:
                        self.is_truncated = True
                        return
                    block_hash, r, s, v = _FIXED_FIELDS.unpack_from(content)
                    data = content[_FIXED_FIELDS.size :]
                    yield StoredBlock(block_hash, int.from_bytes(r), int.from_bytes(s), v, data)
                    if self._progress and file_size >= MIN_PROGRESS_SIZE:
                        self._progress(file.tell(), file_size)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ChainError(f"cannot read the file: {error.strerror}") from error


def _decode_data_size(prefix: bytes) -> int:
    data_size, complement = _SIZE_PREFIX.unpack(prefix)
    if data_size ^ complement != _UINT32_MASK:
        raise ChainError(f"the size field is corrupted: {data_size} does not match its complement")
    if data_size > MAX_DATA_SIZE:
        raise ChainError(f"the data size of {data_size} bytes exceeds the limit of {MAX_DATA_SIZE}")
    return int(data_size)
