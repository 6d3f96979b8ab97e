"""Finds proofs against an aggregator's peers in the messages that it receives.

An equivocator can send each peer a single vote, so that none of them holds a proof. An aggregator that sees
two digests in one view therefore relays the votes of that view.
"""

from collections.abc import Iterator

from dcm.consensus.computation import ValidationStage
from dcm.consensus.faults import MAX_INVALID_REPORT_AGE, FaultKind, ProvenFault, are_conflicting
from dcm.consensus.round import Round
from dcm.messages.envelope import (
    ENCODED_VOTE_PHASES,
    Message,
    MessageKind,
    SignedMessage,
    decode_unverified,
    decode_vote,
)
from dcm.messages.serialization import WireStruct, decode, encode

RETAINED_ROUNDS = 3
"""The number of rounds whose votes and reports are kept, including the current one."""
MAX_RETAINED_VIEWS = 64
"""Votes in later views are not kept, which bounds what a peer can make this node store."""
_REPORT_VIEW = -1


class RelayedVotes(WireStruct, frozen=True):
    """The payload of RELAY: envelopes of the message's round."""

    votes: tuple[bytes, ...]


class _RoundLog:
    __slots__ = ("digests", "disputed_views", "messages", "relayed_votes")

    def __init__(self) -> None:
        self.messages: dict[tuple[str, MessageKind, int], SignedMessage] = {}
        """The first message by sender, kind and view."""
        self.digests: dict[int, bytes] = {}
        """The first digest by view."""
        self.disputed_views: set[int] = set()
        self.relayed_votes: set[bytes] = set()


class FaultDetector:
    def __init__(self, name: str, current_round: Round) -> None:
        self._name = name
        self._round = current_round
        self._logs: dict[int, _RoundLog] = {}
        self._pending: dict[tuple[str, FaultKind], ProvenFault] = {}
        """The faults that this node can prove, and that no record has yet."""

    def begin_round(self, current_round: Round) -> None:
        self._round, number = current_round, current_round.number
        self._logs = {key: log for key, log in self._logs.items() if key > number - RETAINED_ROUNDS}
        self._logs[number] = _RoundLog()
        if self._pending:
            self._pending = {
                key: fault
                for key, fault in self._pending.items()
                if not current_round.has_fault(key)
                and (
                    fault.kind is not FaultKind.INVALID_REPORT
                    or number - fault.round <= MAX_INVALID_REPORT_AGE
                )
            }

    def add_vote(self, message: SignedMessage) -> None:
        vote = decode_vote(message.payload)
        if (log := self._logs.get(message.round)) and vote.view < MAX_RETAINED_VIEWS:
            if log.digests.setdefault(vote.view, vote.digest) != vote.digest:
                log.disputed_views.add(vote.view)
            first = log.messages.setdefault((message.sender, message.kind, vote.view), message)
            if first is not message and are_conflicting(first, message):
                self._add_fault(first, message)

    def add_report(self, report: SignedMessage) -> None:
        if log := self._logs.get(report.round):
            first = log.messages.setdefault((report.sender, report.kind, _REPORT_VIEW), report)
            if first is not report and are_conflicting(first, report):
                self._add_fault(first, report)

    def add_rejected_report(self, report: SignedMessage) -> None:
        """Keep a report of the current round as a proof, unless rounding could explain its rejection."""
        if self._is_unproven((report.sender, FaultKind.INVALID_REPORT)) and self._round.is_invalid_report(
            report, ValidationStage.ACCUSE
        ):
            self._add_fault(report)

    def add_relayed_votes(self, relay: SignedMessage) -> None:
        """Compare the votes with those received directly. Only a conflicting one is verified."""
        if not (log := self._logs.get(relay.round)):
            return
        committee = self._round.committee
        for vote in map(decode_unverified, decode(relay.payload, RelayedVotes).votes):
            if vote.kind in ENCODED_VOTE_PHASES:
                first = log.messages.get((vote.sender, vote.kind, decode_vote(vote.payload).view))
                if first and are_conflicting(first, vote):
                    self._add_fault(first, committee.codec.verify_message(vote.raw, committee.served_keys))

    def create_relays(self) -> Iterator[Message]:
        """Yield the votes of disputed views that have not been relayed yet, in one message for each round."""
        for round_number, log in self._logs.items():
            if log.disputed_views and (
                votes := tuple(
                    vote.raw
                    for (sender, _, view), vote in log.messages.items()
                    if view in log.disputed_views
                    and vote.raw not in log.relayed_votes
                    and self._is_unproven((sender, FaultKind.CONFLICTING_VOTES))
                )
            ):
                log.relayed_votes.update(votes)
                yield Message(MessageKind.RELAY, round_number, self._name, encode(RelayedVotes(votes)))

    def select_proof(self) -> tuple[bytes, ...]:
        """Return the proof for this round's report, if any. An invalid report comes first: it expires."""
        if not self._pending:
            return ()
        fault = min(self._pending.values(), key=lambda fault: fault.kind is not FaultKind.INVALID_REPORT)
        return tuple(message.raw for message in fault.messages)

    def _is_unproven(self, key: tuple[str, FaultKind]) -> bool:
        return key[0] != self._name and key not in self._pending and not self._round.has_fault(key)

    def _add_fault(self, *messages: SignedMessage) -> None:
        fault = ProvenFault.from_messages(messages, self._round.number)
        if self._is_unproven(fault.key) and self._round.can_record_proof(messages):
            self._pending[fault.key] = fault
