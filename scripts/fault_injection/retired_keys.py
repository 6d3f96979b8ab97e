"""An adversary that holds the key of every retired aggregator, and votes with it."""

from collections.abc import Mapping, Sequence

from dcm.consensus.aggregator import Aggregator
from dcm.messages.envelope import ENCODED_VOTE_PHASES, Message, MessageKind, SignedMessage
from dcm.messages.keys import PrivateKey, PublicKey
from dcm.messages.node import Action, Send
from dcm.simulation.simulated_consortium import AggregatorNode


class RetiredVoteInjector:
    """Answers each PREPARE of `node` at once with a matching PREPARE and COMMIT from every retired key."""

    def __init__(self, node: AggregatorNode, private_keys: Mapping[bytes, PrivateKey]) -> None:
        self.name = node.name
        self._node = node
        self._private_keys = private_keys
        self._last_prepare: Message | None = None

    @property
    def aggregator(self) -> Aggregator:
        return self._node.aggregator

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return self._node.keys

    def start(self) -> Sequence[Action]:
        return self._inject_votes(self._node.start())

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        return self._inject_votes(self._node.receive(message))

    def tick(self) -> Sequence[Action]:
        return self._inject_votes(self._node.tick())

    def _inject_votes(self, actions: Sequence[Action]) -> Sequence[Action]:
        committee = self.aggregator.committee
        if not committee.retirement_rounds:
            return actions
        all_actions = list(actions)
        for action in actions:
            if (
                isinstance(action, Send)
                and action.message.kind is MessageKind.PREPARE
                and action.message != self._last_prepare
            ):
                self._last_prepare = action.message
                for name in committee.find_epoch(action.message.round).retirement_rounds:
                    key = self._private_keys[committee.served_keys[name].data]
                    for kind in ENCODED_VOTE_PHASES:
                        vote = action.message._replace(kind=kind, sender=name)
                        all_actions += self._node.receive(committee.codec.sign_and_verify(vote, key))
        return all_actions
