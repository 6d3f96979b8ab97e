"""evidence/rounds.bin: a frame log with one entry for each certified round.

A large entry is stored as a Zstandard frame, since a group's honest workers sign equal matrices.
"""

from collections.abc import Iterable, Iterator
from compression import zstd
from itertools import count
from typing import override

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.record import Decision
from dcm.errors import ProtocolViolation
from dcm.messages.serialization import WireStruct, decode, encode
from dcm.storage.frame_log import FrameReader, FrameWriter
from dcm.storage.run_directory import EVIDENCE_FILE, MIN_COMPRESSED_SIZE, attribute_violations

_COMPRESSION_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: -1,  # entropy coding gains little on floats
    zstd.CompressionParameter.window_log: 25,
    zstd.CompressionParameter.hash_log: 17,
}
_ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"
"""No MessagePack array starts with it."""


class EvidenceEntry(WireStruct, frozen=True):
    decision: Decision
    annex: bytes


class EvidenceLog(FrameWriter):
    """It is also the aggregators' archive, so that no node keeps old rounds in memory."""

    def append_round(self, certified_round: CertifiedRound) -> None:
        self.append(encode(EvidenceEntry(certified_round.decision, certified_round.result.annex)))

    @override
    def append(self, data: bytes) -> None:
        is_large = len(data) >= MIN_COMPRESSED_SIZE
        super().append(zstd.compress(data, options=_COMPRESSION_OPTIONS) if is_large else data)

    @override
    def read_frame(self, index: int) -> bytes:
        return _decompress_frame(super().read_frame(index), max_size=-1)

    def read_decision(self, round_number: int) -> Decision:
        return decode(self.read_frame(round_number), EvidenceEntry).decision


class EvidenceReader(FrameReader):
    """`max_frame_size` also bounds an entry's decompressed size."""

    @override
    def read_frames(self, first_index: int = 0) -> Iterator[bytes]:
        for frame in super().read_frames(first_index):
            yield _decompress_frame(frame, self.max_frame_size)


def _decompress_frame(frame: bytes, max_size: int) -> bytes:
    if not frame.startswith(_ZSTANDARD_MAGIC):
        return frame
    decompressor = zstd.ZstdDecompressor()
    try:
        data = decompressor.decompress(frame, max_size)
    except zstd.ZstdError as error:
        raise ProtocolViolation("format", f"its entry can't be decompressed: {error}") from None
    if not decompressor.eof or decompressor.unused_data:
        raise ProtocolViolation("size", f"its entry is not one compressed frame of at most {max_size} bytes")
    return data


def decode_entries(frames: Iterable[bytes], first_round_number: int) -> Iterator[tuple[int, EvidenceEntry]]:
    """Yield each frame's round number and entry. Raises AuditFinding at a frame that is malformed."""
    remaining_frames = iter(frames)
    for round_number in count(first_round_number):
        with attribute_violations(EVIDENCE_FILE, round_number):
            if (frame := next(remaining_frames, None)) is None:
                return
            entry = decode(frame, EvidenceEntry)
        yield round_number, entry
