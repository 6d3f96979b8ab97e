"""The payloads of an aggregator's CALL and CLOSE messages."""

from collections.abc import Iterable

from dcm.consensus.quorum import Certificate
from dcm.consensus.record import Decision, Handover, WorkRequest
from dcm.messages.envelope import SignedMessage, VotePayload
from dcm.messages.serialization import encode_with_optional_tail

_FIRST_REQUEST = WorkRequest(b"", Certificate(VotePayload(0, bytes(32)), ()), b"")


class WorkRequestEncoder:
    """`handover_decisions` are those of all records so far that replace an aggregator."""

    def __init__(self, handover_decisions: Iterable[Decision]) -> None:
        self._handovers: tuple[Handover, ...] = ()
        self._last_request = _FIRST_REQUEST
        for decision in handover_decisions:
            self.add_handover(decision)

    def add_handover(self, decision: Decision) -> None:
        self._handovers += (Handover(decision.proposal.record, decision.certificate),)

    def set_last_record(self, decision: Decision, annex: bytes) -> None:
        self._last_request = WorkRequest(decision.proposal.record, decision.certificate, annex)

    def encode(self, sample: SignedMessage | None) -> bytes:
        last = self._last_request
        if not (last.record or sample):
            return b""
        raw_sample = sample.raw if sample else b""
        return encode_with_optional_tail(
            WorkRequest(last.record, last.certificate, last.annex, self._handovers, raw_sample)
        )
