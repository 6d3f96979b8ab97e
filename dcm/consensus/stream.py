"""The input of a stream: the source's signed samples, their binding to results, and the three endings.

The payload of a SAMPLE is the kind's encoding of a sample. An empty payload is the end marker.
"""

import hashlib
from enum import IntEnum
from typing import NamedTuple

from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, MessageKind, SignedMessage
from dcm.messages.keys import PublicKey

SOURCE_NAME = "s1"
END_MARKER = b""
MAX_SAMPLE_SIZE = 64 << 10
SAMPLE_DIGEST_SIZE = 32
"""In a stream, the payload of a RESULT starts with the SHA-256 of its sample's payload."""

_ENDING_PREFIX = b"end of stream "


class StreamEnding(IntEnum):
    """Why a stream's final record has no sample. The record's `extra_data` holds the code."""

    COMPLETE = 1
    EQUIVOCATION = 2
    TIMEOUT = 3

    def encode(self) -> bytes:
        return _ENDING_PREFIX + bytes([self])

    def describe(self) -> str:
        return {
            StreamEnding.COMPLETE: f"{SOURCE_NAME} signed the end marker",
            StreamEnding.EQUIVOCATION: f"source equivocation: {SOURCE_NAME} signed two different samples",
            StreamEnding.TIMEOUT: f"timeout: no sample from {SOURCE_NAME} arrived within stream.timeout",
        }[self]


def find_ending(is_final: bool, extra_data: bytes) -> StreamEnding | None:
    """Return the ending that a record stores. Such a record repeats the last solution."""
    return next((ending for ending in StreamEnding if is_final and extra_data == ending.encode()), None)


def hash_sample(payload: bytes) -> bytes:
    """The signature is not hashed: a restarted source signs the same payload again."""
    return hashlib.sha256(payload).digest()


class StreamTerms(NamedTuple):
    """What the genesis fixes about a run's stream."""

    source_key: PublicKey
    max_sample_size: int
    timeout: float | None
    """The seconds after which an aggregator reports without a sample. If None, it never may."""

    def validate_sample(self, sample: SignedMessage, round_number: int) -> None:
        """Raise ProtocolViolation unless `sample` is the source's, for this round and within the limit."""
        if (sample.kind, sample.sender, sample.round) != (MessageKind.SAMPLE, SOURCE_NAME, round_number):
            detail = f"the message of {sample.sender} is not the source's sample for round {round_number}"
            raise ProtocolViolation("sample", detail, sample.sender)
        if (size := len(sample.payload)) > self.max_sample_size:
            detail = f"the sample is too large: {size} bytes exceed the limit of {self.max_sample_size}"
            raise ProtocolViolation("size", detail, SOURCE_NAME)

    def verify_sample(self, codec: EnvelopeCodec, raw: bytes, round_number: int) -> SignedMessage:
        """Like `validate_sample`, for an envelope that is nested in another message."""
        sample = codec.verify_message(raw, {SOURCE_NAME: self.source_key})
        self.validate_sample(sample, round_number)
        return sample
