"""Proofs against aggregators. A proof consists of messages that the accused signed, and a report carries it.

The record's evidence digest covers the reports, so a certified proof can be neither removed nor changed.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Self

from dcm.consensus.record import Decision
from dcm.consensus.report import GroupReport
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import (
    ENCODED_VOTE_PHASES,
    MessageKind,
    SignedMessage,
    decode_unverified,
    decode_vote,
)
from dcm.messages.serialization import decode

MAX_INVALID_REPORT_AGE = 2
"""An invalid report is a proof for this many further rounds: checking it needs the state of its round."""


class FaultKind(Enum):
    CONFLICTING_VOTES = auto()
    CONFLICTING_REPORTS = auto()
    INVALID_REPORT = auto()


class ProvenFault(NamedTuple):
    aggregator: str
    kind: FaultKind
    round: int
    """The round of `messages`."""
    recorded_round: int
    """The round whose reports carry the proof."""
    messages: Sequence[SignedMessage]

    @classmethod
    def from_messages(cls, messages: Sequence[SignedMessage], recorded_round: int) -> Self:
        """Raises ProtocolViolation unless `messages` conflict, or are a single report."""
        first = messages[0]
        return cls(first.sender, _classify_proof(messages), first.round, recorded_round, messages)

    @property
    def key(self) -> tuple[str, FaultKind]:
        """The evidence keeps one proof for each key, which bounds its size."""
        return self.aggregator, self.kind

    def describe(self) -> str:
        first = self.messages[0]
        if self.kind is FaultKind.CONFLICTING_VOTES:
            content = f"two different {first.kind.name} votes in view {decode_vote(first.payload).view} of"
        elif self.kind is FaultKind.CONFLICTING_REPORTS:
            content = "two different reports in"
        else:
            content = "a report that is invalid beyond any rounding in"
        return (
            f"{self.aggregator} signed {content} round {self.round}; "
            f"the proof is in the evidence of round {self.recorded_round}"
        )


def are_conflicting(first: SignedMessage, second: SignedMessage) -> bool:
    """Return whether no honest aggregator signs both. Its votes in different views may differ."""
    if (first.kind, first.round, first.sender) != (second.kind, second.round, second.sender):
        return False
    if first.kind in ENCODED_VOTE_PHASES:
        # A vote's signature covers the decoded values, and anyone can encode those in another way.
        first_vote, second_vote = decode_vote(first.payload), decode_vote(second.payload)
        return first_vote.view == second_vote.view and first_vote.digest != second_vote.digest
    return first.kind is MessageKind.REPORT and first.payload != second.payload


def _classify_proof(messages: Sequence[SignedMessage]) -> FaultKind:
    is_report = messages[0].kind is MessageKind.REPORT
    if len(messages) == 1 and is_report:
        return FaultKind.INVALID_REPORT
    if len(messages) == 2 and are_conflicting(*messages):
        return FaultKind.CONFLICTING_REPORTS if is_report else FaultKind.CONFLICTING_VOTES
    raise ProtocolViolation("proof", f"the messages of {messages[0].sender} do not conflict")


def deduplicate_faults(faults: Iterable[ProvenFault]) -> tuple[ProvenFault, ...]:
    """Keep the first fault of each aggregator and kind."""
    faults_by_key: dict[tuple[str, FaultKind], ProvenFault] = {}
    for fault in faults:
        faults_by_key.setdefault(fault.key, fault)
    return tuple(faults_by_key.values())


def read_faults(decision: Decision) -> tuple[ProvenFault, ...]:
    """Return the faults whose proofs the reports of `decision` carry, without verifying them."""
    return deduplicate_faults(
        ProvenFault.from_messages([decode_unverified(raw) for raw in proof], report.round)
        for report in map(decode_unverified, decision.proposal.reports)
        if (proof := decode(report.payload, GroupReport).proof)
    )
