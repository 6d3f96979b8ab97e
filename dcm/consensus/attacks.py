"""Attack schedules, and the aggregator attacks that apply to any computation.

An aggregator attack is `attack(turn, *, parameters) -> actions`. The wrapped aggregator stays honest, and the
attack rewrites its outgoing messages.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from msgspec.structs import replace
from pydantic import Field

from dcm.consensus.aggregator import Aggregator
from dcm.consensus.replica import NewView
from dcm.consensus.report import GroupReport
from dcm.messages.envelope import Message, MessageKind, SignedMessage, VotePayload, decode_unverified
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Node, Relay, Send
from dcm.messages.serialization import decode, encode, encode_with_optional_tail
from dcm.registry import aggregator_attack

_VOTE_KINDS = (MessageKind.PREPARE, MessageKind.COMMIT)


class ScheduledAttack(NamedTuple):
    """An attack rule, bound to its parameters. It is active from round `start` to round `stop`, exclusive."""

    rule: Callable[..., Any]
    start: int
    stop: int | None

    def is_active(self, round_number: int) -> bool:
        return self.start <= round_number and (self.stop is None or round_number < self.stop)


class AggregatorAttackContext(NamedTuple):
    """`actions` are the messages that the honest `aggregator` would send in response to `received`."""

    aggregator: Aggregator
    received: SignedMessage | None
    actions: Sequence[Action]
    accomplices: Collection[str]
    """The aggregators that the scenario attacks, including this one."""

    def rewrite_report(
        self, rewrite: Callable[[GroupReport], GroupReport], to: Sequence[str] = ()
    ) -> list[Action]:
        """Return the actions with a rewritten report for the recipients `to` (by default, for all)."""

        def rewrite_payload(payload: bytes) -> bytes:
            report = decode(payload, GroupReport)
            if self.aggregator.committee.stream and not report.findings:  # no sample, or the end marker
                return payload
            return encode_with_optional_tail(rewrite(report))

        return self.rewrite(MessageKind.REPORT, rewrite_payload, to)

    def rewrite(
        self, kind: MessageKind, rewrite: Callable[[bytes], bytes], to: Sequence[str] = ()
    ) -> list[Action]:
        """Like `rewrite_report`, for the encoded payload of this round's `kind` messages."""
        round_number = self.aggregator.round.number
        actions: list[Action] = []
        for action in self.actions:
            match action:
                case Send(recipients, message) if message.kind is kind and message.round == round_number:
                    targets = [name for name in recipients if not to or name in to]
                    actions.append(Send(targets, message._replace(payload=rewrite(message.payload))))
                    actions.append(Send([name for name in recipients if name not in targets], message))
                case _:
                    actions.append(action)
        return actions


class FaultyAggregator:
    """Wraps an honest aggregator, and passes its outgoing messages through its active attacks."""

    def __init__(
        self, aggregator: Aggregator, get_attacks: Callable[[str], Sequence[ScheduledAttack]]
    ) -> None:
        self.name = aggregator.name
        self._aggregator = aggregator
        self._get_attacks = get_attacks
        self._round_number = 0

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return self._aggregator.keys

    def start(self) -> Sequence[Action]:
        return self._rewrite_actions(None, self._aggregator.start())

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        # A crashed aggregator does not catch up, so the end of its attack depends on its peers' round.
        self._round_number = max(self._round_number, message.round - 1)
        return self._rewrite_actions(message, self._aggregator.receive(message))

    def tick(self) -> Sequence[Action]:
        return self._rewrite_actions(None, self._aggregator.tick())

    def _rewrite_actions(self, received: SignedMessage | None, actions: Sequence[Action]) -> Sequence[Action]:
        aggregator = self._aggregator
        self._round_number = max(self._round_number, aggregator.round.number)
        outgoing: Sequence[Action] = [action for action in actions if isinstance(action, Send | Relay)]
        for attack in self._get_attacks(self.name):
            if attack.is_active(self._round_number):
                accomplices = set(filter(self._get_attacks, aggregator.committee.names))
                outgoing = attack.rule(AggregatorAttackContext(aggregator, received, outgoing, accomplices))
        return [*(action for action in actions if not isinstance(action, Send | Relay)), *outgoing]


def apply_attacks(aggregator: Aggregator, get_attacks: Callable[[str], Sequence[ScheduledAttack]]) -> Node:
    """Wrap `aggregator` in its attacks, if `get_attacks(name)` returns any for it."""
    return FaultyAggregator(aggregator, get_attacks) if get_attacks(aggregator.name) else aggregator


@aggregator_attack
def crash(turn: AggregatorAttackContext) -> Sequence[Action]:
    """Send nothing."""
    return ()


def _truncate_report(aggregator: Aggregator, report: GroupReport, stop_index: int) -> GroupReport:
    """Build a valid report from `report.results[:stop_index]`."""
    return aggregator.collector.build_report([decode_unverified(raw) for raw in report.results[:stop_index]])


@aggregator_attack
def censor(
    turn: AggregatorAttackContext, *, size: Annotated[float, Field(gt=0, le=1)] = 1.0
) -> Sequence[Action]:
    """Omit the fraction `size` of the group's results, and every join request."""

    def censor_report(report: GroupReport) -> GroupReport:
        kept_count = int(len(report.results) * (1 - size))
        return replace(_truncate_report(turn.aggregator, report, kept_count), joins=())

    return turn.rewrite_report(censor_report)


@aggregator_attack
def equivocate(turn: AggregatorAttackContext) -> Sequence[Action]:
    """Send half of the peers a different valid report or proposal, and echo each peer's vote back to it.

    In view 0 of every even round it withholds those votes, which leaves the peers without a quorum.
    """
    aggregator, current_round, peers = turn.aggregator, turn.aggregator.round, turn.aggregator.peers
    targets = (peers[current_round.number % len(peers) :] + peers)[: (len(peers) + 1) // 2] if peers else ()

    def drop_first_report(payload: bytes) -> bytes:
        new_view = decode(payload, NewView)
        if len(new_view.proposal.reports) == current_round.committee.quorum_size:
            return payload
        reports = [decode_unverified(raw) for raw in new_view.proposal.reports[1:]]
        return encode(replace(new_view, proposal=current_round.build_record(reports).proposal))

    actions = turn.rewrite_report(lambda report: _truncate_report(aggregator, report, -1), targets)
    actions = turn._replace(actions=actions).rewrite(MessageKind.NEW_VIEW, drop_first_report, targets)
    actions = [
        action for action in actions if not (isinstance(action, Send) and action.message.kind in _VOTE_KINDS)
    ]
    vote = turn.received
    if not vote or vote.sender in turn.accomplices:  # two attackers would echo each other's votes forever
        return actions
    if vote.kind is MessageKind.PREPARE and (vote.round % 2 or decode(vote.payload, VotePayload).view):
        for kind in _VOTE_KINDS:
            actions.append(Send([vote.sender], Message(kind, vote.round, aggregator.name, vote.payload)))
    return actions
