"""FETCH and DECIDED: an aggregator requests what it lacks, and its peers serve reports or decisions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from dcm.consensus.record import Decision
from dcm.consensus.round import Round
from dcm.messages.envelope import Message, MessageKind, NodeName, SignedMessage
from dcm.messages.node import Action, Relay, Send
from dcm.messages.serialization import WireStruct, decode, encode

MAX_CATCH_UP_DECISIONS = 16
"""The maximum number of decisions in one DECIDED message."""


class FetchRequest(WireStruct, frozen=True):
    missing_reports: tuple[NodeName, ...]


class CatchUpResponse(WireStruct, frozen=True):
    """Consecutive decisions, starting with that of the message's round."""

    decisions: tuple[Decision, ...]


class FetchedDecisions(NamedTuple):
    decisions: Sequence[Decision]
    """They are not verified yet."""
    is_full: bool
    """Whether the response has the maximum length, so that its sender may have further decisions."""


def read_fetched_decisions(response: SignedMessage, start_round: int) -> FetchedDecisions:
    """Return the decisions in a DECIDED message from `start_round` on."""
    if not response.round <= start_round < response.round + MAX_CATCH_UP_DECISIONS:
        return FetchedDecisions((), is_full=False)
    decisions = decode(response.payload, CatchUpResponse).decisions
    is_full = len(decisions) == MAX_CATCH_UP_DECISIONS
    return FetchedDecisions(decisions[start_round - response.round :], is_full)


class CatchUpServer:
    """Responds to FETCH for the aggregator `name`. `read_decision` returns a decision that it published."""

    def __init__(self, name: str, read_decision: Callable[[int], Decision]) -> None:
        self._name = name
        self._read_decision = read_decision
        self._fetched_rounds: dict[str, int] = {}
        """By aggregator, the highest round of its FETCH messages."""

    def have_reached(self, peers: Iterable[str], round_number: int) -> bool:
        """Return whether each of `peers` has sent a FETCH of `round_number` or later."""
        return all(self._fetched_rounds.get(peer, -1) >= round_number for peer in peers)

    def serve_request(
        self, request: SignedMessage, current_round: Round, reports: Mapping[str, SignedMessage]
    ) -> Sequence[Action]:
        """`reports` are the valid ones of `current_round`, by sender."""
        requester, committee = request.sender, current_round.committee
        self._fetched_rounds[requester] = max(request.round, self._fetched_rounds.get(requester, 0))
        last_round = committee.retirement_rounds.get(requester, current_round.number - 1)
        if request.round <= last_round:
            stop_round = min(request.round + MAX_CATCH_UP_DECISIONS, last_round + 1)
            response = CatchUpResponse(tuple(map(self._read_decision, range(request.round, stop_round))))
            message = Message(MessageKind.DECIDED, request.round, self._name, encode(response))
            return [Send([requester], message)]
        if request.round == current_round.number and requester in committee.groups:
            missing_reports = decode(request.payload, FetchRequest).missing_reports
            return [Relay([requester], report) for name, report in reports.items() if name in missing_reports]
        return ()
