"""The replacement of an aggregator: approvals, their tally, and following the committee without the evidence.

A record lists a replacement if a quorum of its reports approve it. The old committee certifies that record,
and the next round starts the epoch of the new one.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated

import msgspec

from dcm.consensus.quorum import EPOCH_NUMBER_SIZE, Committee
from dcm.consensus.record import Handover, Record, Replacement, decode_work_request, verify_certified_record
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import MessageKind, NodeName, SenderKeys, SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.serialization import WireStruct

MAX_REPLACEMENTS = 64
"""The maximum number of replacements in a run. Every CALL carries the record of each."""
MAX_DETAILS_SIZE = 512


class Approval(WireStruct, frozen=True):
    """An aggregator's vote to replace the aggregator `node` by the one with the address `successor`."""

    node: NodeName
    successor: Annotated[bytes, msgspec.Meta(min_length=20, max_length=20)]
    details: Annotated[bytes, msgspec.Meta(max_length=MAX_DETAILS_SIZE)] = b""

    def is_applicable(self, committee: Committee) -> bool:
        """Whether `node` still serves, and `successor` is an address that never has."""
        return (
            self.node in committee.groups
            and len(committee.epochs) <= MAX_REPLACEMENTS
            and any(self.successor)
            and all(key.data != self.successor for key in committee.served_keys.values())
        )


def _encode_next_epoch(committee: Committee) -> bytes:
    return len(committee.epochs).to_bytes(EPOCH_NUMBER_SIZE)


def select_replacements(
    committee: Committee, approvals_by_report: Iterable[Sequence[Approval]]
) -> tuple[Replacement, ...]:
    """Return at most one replacement: the first that a quorum of reports approve. Others follow later."""
    counts = Counter(approval for approvals in approvals_by_report for approval in dict.fromkeys(approvals))
    for approval, count in counts.items():
        if count >= committee.quorum_size and approval.is_applicable(committee):
            details = _encode_next_epoch(committee) + approval.details
            return (Replacement(committee.groups[approval.node], approval.successor, details),)
    return ()


@lru_cache(maxsize=8)
def follow_handovers(committee: Committee, handovers: tuple[Handover, ...]) -> Committee:
    """Return the committee after `handovers`. Raises ProtocolViolation unless each ends the next epoch.

    With an omitted handover, keys that never served together could form a quorum.
    """
    for handover in handovers:
        record, certificate = Record.decode(handover.record), handover.certificate
        if len(record.replaced) != 1 or not record.replaced[0].details.startswith(
            _encode_next_epoch(committee)
        ):
            detail = f"the record of round {record.round} does not end the epoch of the preceding committee"
            raise ProtocolViolation("replacement", detail)
        verify_certified_record(committee, handover.record, certificate, MessageKind.COMMIT, record.round)
        committee = committee.apply_replacements(record.replaced, record.round)
    return committee


class CommitteeTracker:
    """A worker's view of the committee, which follows the handovers in work requests.

    `keys` holds the keys of the current aggregators and `peer_keys`, and is updated in place. It also accepts
    a work request from an unknown aggregator, if the handovers in that request appoint it.
    """

    def __init__(self, committee: Committee, peer_keys: Mapping[str, PublicKey] | None = None) -> None:
        self.committee = committee
        self.keys = SenderKeys({**committee.keys, **(peer_keys or {})}, self._find_successor_key)

    def follow_request(self, request: SignedMessage) -> Committee:
        """Return the latest committee, given a CALL or CLOSE. Raises ProtocolViolation if it is invalid."""
        if handovers := self._get_new_handovers(request):
            committee = follow_handovers(self.committee, handovers)
            for name in self.committee.names:
                del self.keys[name]
            self.keys.update(committee.keys)
            self.committee = committee
        return self.committee

    def _get_new_handovers(self, request: SignedMessage) -> tuple[Handover, ...]:
        """Skip as many as are known, so that retired keys cannot undo their replacement."""
        if not request.payload:
            return ()
        return decode_work_request(request.payload).handovers[len(self.committee.retirement_rounds) :]

    def _find_successor_key(self, message: SignedMessage) -> PublicKey | None:
        is_request = message.kind in (MessageKind.CALL, MessageKind.CLOSE)
        if is_request and (handovers := self._get_new_handovers(message)):
            return follow_handovers(self.committee, handovers).keys.get(message.sender)
        return None
