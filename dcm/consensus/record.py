"""The record of a round, and the messages that contain one: proposal, decision and work request."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from dcm.consensus import format_1
from dcm.consensus.quorum import Certificate, Committee
from dcm.errors import ProtocolViolation
from dcm.messages import abi
from dcm.messages.envelope import MessageKind
from dcm.messages.keys import keccak
from dcm.messages.serialization import WireStruct, decode
from dcm.storage.run_directory import CURRENT_FORMAT

_ADMISSION_TYPES = ("string", "uint16", "bytes32")
_REPLACEMENT_TYPES = ("uint16", "address", "bytes")
_RECORD_TYPES: Sequence[abi.AbiType] = (
    "uint64",
    "bytes32",
    "bool",
    [_ADMISSION_TYPES],
    ["string"],
    [_REPLACEMENT_TYPES],
    "bytes32",
    "bytes",
)


class Admission(NamedTuple):
    worker: str
    group: int
    key_digest: bytes
    """keccak256 of the public key."""


class Replacement(NamedTuple):
    group: int
    successor: bytes
    """The address of the group's aggregator from the next round on."""
    details: bytes
    """The new epoch's number, then what drivers need to reach the successor. The contract reads neither."""


class Record(NamedTuple):
    round: int
    previous_digest: bytes
    is_final: bool
    admitted: Sequence[Admission]
    silenced: Sequence[str]
    replaced: Sequence[Replacement]
    evidence_digest: bytes
    """SHA-256 over the reports' groups and payloads."""
    body: bytes

    def encode(self, stored_format: int = CURRENT_FORMAT) -> bytes:
        if stored_format == 1:
            return format_1.encode_record(_RECORD_TYPES, self)
        return abi.encode_values(_RECORD_TYPES, self)

    @classmethod
    def decode(cls, data: bytes, stored_format: int = CURRENT_FORMAT) -> Self:
        if stored_format == 1:
            values = format_1.decode_record(_RECORD_TYPES, data)
        else:
            values = abi.decode_values(_RECORD_TYPES, data, "record")
        round_number, previous_digest, is_final, admitted, silenced, replaced, *remaining = values
        admitted, replaced = tuple(map(Admission._make, admitted)), tuple(map(Replacement._make, replaced))
        return cls(round_number, previous_digest, is_final, admitted, silenced, replaced, *remaining)


def hash_record(record: bytes) -> bytes:
    return keccak(record)


class Proposal(WireStruct, frozen=True):
    """An encoded record, and the signed reports from which it is derived, in group order."""

    record: bytes
    reports: tuple[bytes, ...]


class Decision(WireStruct, frozen=True):
    proposal: Proposal
    certificate: Certificate


def verify_certified_record(
    committee: Committee, record: bytes, certificate: Certificate, kind: MessageKind, round_number: int
) -> None:
    """Raise ProtocolViolation unless a quorum cast `kind` votes for `record` in round `round_number`."""
    if certificate.vote.digest != hash_record(record):
        raise ProtocolViolation("certificate", "the certificate is for another record")
    committee.verify_certificate(certificate, kind, round_number)


class Handover(WireStruct, frozen=True):
    """A record that replaces an aggregator, with the certificate of the committee whose epoch it ends."""

    record: bytes
    certificate: Certificate


class WorkRequest(WireStruct, frozen=True):
    """The payload of CALL and CLOSE: the previous round's record. In round 0 the payload is empty.

    In round 0 of a stream, only `sample` is meaningful.
    """

    record: bytes
    certificate: Certificate
    annex: bytes
    handovers: tuple[Handover, ...] = ()
    sample: bytes = b""
    """In a stream's CALL to workers, the envelope of this round's SAMPLE."""


@lru_cache(maxsize=4)
def decode_work_request(payload: bytes) -> WorkRequest:
    return decode(payload, WorkRequest)


def verify_work_request(committee: Committee, round_number: int, payload: bytes) -> tuple[Record, bytes]:
    """Return the certified record that precedes `round_number`, and its annex.

    `committee` is the result of `CommitteeTracker.follow_request`.
    The annex is not verified here: `RecordBody.decode` checks it against the digest in the record's body.
    """
    if round_number < 1:
        raise ProtocolViolation("order", "no record comes before round 0")
    request, record_round = decode_work_request(payload), round_number - 1
    verify_certified_record(
        committee.find_epoch(record_round),
        request.record,
        request.certificate,
        MessageKind.COMMIT,
        record_round,
    )
    record = Record.decode(request.record)
    if record.replaced and committee.first_round < round_number:
        raise ProtocolViolation("replacement", f"the request lacks the handover of round {record_round}")
    return record, request.annex
