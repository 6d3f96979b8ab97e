"""A node's journal: a frame log with checksums, which tell corruption from an interrupted append."""

import os
import zlib
from typing import BinaryIO, override

from dcm.errors import ProtocolViolation
from dcm.storage.frame_log import FrameReader, FrameWriter

_CHECKSUMS_SIZE = 8


def _compute_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


class Journal(FrameWriter):
    """Each frame starts with the checksums of its length and of its data.

    The constructor raises ProtocolViolation, and leaves the file unchanged, if one of them does not match.
    """

    def __init__(self, file: BinaryIO) -> None:
        reader = FrameReader(file)
        for frame in reader.read_frames():
            if frame != self._add_checksums(frame[_CHECKSUMS_SIZE:]):
                raise ProtocolViolation("checksum", f"entry {reader.frame_count} does not match its checksum")
        tail = os.pread(file.fileno(), 8, reader.position)
        if len(tail) == 8 and tail[4:] != _compute_checksum(tail[:4]):
            raise ProtocolViolation("checksum", f"entry {reader.frame_count + 1} has an invalid length")
        super().__init__(file)

    @override
    def read_frame(self, index: int) -> bytes:
        return super().read_frame(index)[_CHECKSUMS_SIZE:]

    @override
    def append(self, data: bytes) -> None:
        super().append(self._add_checksums(data))

    @staticmethod
    def _add_checksums(data: bytes) -> bytes:
        encoded_length = (_CHECKSUMS_SIZE + len(data)).to_bytes(4, "little")
        return _compute_checksum(encoded_length) + _compute_checksum(data) + data
