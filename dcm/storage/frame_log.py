"""Append-only files of frames: a length (uint32, little-endian), then that many bytes."""

import os
from array import array
from collections.abc import Iterator
from typing import BinaryIO

from dcm.errors import ProtocolViolation
from dcm.storage.atomic_files import write_all

_HEADER_SIZE = 4


class FrameReader:
    """Reads a file that may be untrusted, or still growing."""

    def __init__(self, file: BinaryIO, max_frame_size: int = 2**32) -> None:
        self._file = file
        self.max_frame_size = max_frame_size
        self.frame_count = 0
        self.position = 0
        self.is_truncated = False
        """Whether the file ended in a partial frame, which was ignored."""

    def read_frames(self, first_index: int = 0) -> Iterator[bytes]:
        """Yield the frames that have not been read yet, from `first_index` on."""
        descriptor = self._file.fileno()
        file_size = os.fstat(descriptor).st_size
        while self.position + _HEADER_SIZE <= file_size:
            start = self.position + _HEADER_SIZE
            length = int.from_bytes(os.pread(descriptor, _HEADER_SIZE, self.position), "little")
            if not 0 < length <= self.max_frame_size:
                detail = f"its entry claims {length} bytes, and the limit is {self.max_frame_size}"
                raise ProtocolViolation("size", detail)
            if start + length > file_size:
                break
            self.position, self.frame_count = start + length, self.frame_count + 1
            if self.frame_count > first_index:
                yield os.pread(descriptor, length, start)
        self.is_truncated = self.position < file_size


class FrameWriter:
    """Appends to an unbuffered file after its last complete frame. Other threads may read the frames."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets = array("q", [0])
        reader = FrameReader(file)
        self._offsets.extend(reader.position for _ in reader.read_frames())
        file.seek(file.truncate(reader.position))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        return map(self.read_frame, range(len(self)))

    def read_frame(self, index: int) -> bytes:
        start, end = self._offsets[index] + _HEADER_SIZE, self._offsets[index + 1]
        return os.pread(self._file.fileno(), end - start, start)

    def append(self, data: bytes) -> None:
        write_all(self._file, len(data).to_bytes(_HEADER_SIZE, "little") + data)
        self._offsets.append(self._offsets[-1] + _HEADER_SIZE + len(data))

    def sync(self) -> None:
        """Block until the frames would survive a power failure."""
        os.fsync(self._file.fileno())

    def clear(self) -> None:
        del self._offsets[1:]
        self._file.seek(self._file.truncate(0))
