"""Wraps an honest node, and forges the estimates that it sends."""

from collections.abc import Iterator, Sequence

import numpy as np

from dcm.diffusion.engine.forgery import ECHO, ForgeryBlock, forge_message
from dcm.diffusion.protocol.node import DiffusionNode, EstimateMessage
from dcm.messages.envelope import Message, MessageKind, SignedMessage
from dcm.messages.node import Action, Send
from dcm.messages.serialization import decode, encode, encode_floats
from dcm.numerics.array_types import FloatArray


class AttackedNode:
    """`forgeries` yields a one-row block for each round, in which this node has column `attacker_index`."""

    def __init__(
        self, node: DiffusionNode, forgeries: Iterator[ForgeryBlock], attacker_index: int, sends_fits: bool
    ) -> None:
        self.name, self.keys = node.name, node.keys
        self._node = node
        self._forgeries = forgeries
        self._entry = (0, attacker_index)
        self._sends_fits = sends_fits
        self._round_number = -1
        self._forgery: ForgeryBlock | None = None  # of round `_round_number`

    def start(self) -> Sequence[Action]:
        return self._rewrite_actions(self._node.start())

    def tick(self) -> Sequence[Action]:
        return self._rewrite_actions(self._node.tick())

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        return self._rewrite_actions(self._node.receive(message))

    def _rewrite_actions(self, actions: Sequence[Action]) -> Sequence[Action]:
        while self._round_number < self._node.round_number:
            self._round_number, self._forgery = self._round_number + 1, next(self._forgeries)
        if self._forgery is None or not self._forgery.is_active[self._entry]:
            return actions
        rewritten: list[Action] = []
        for action in actions:
            if isinstance(action, Send) and action.message.kind is MessageKind.ESTIMATE:
                rewritten += self._forge_estimates(action, self._forgery)
            else:
                rewritten.append(action)
        return rewritten

    def _forge_estimates(self, send: Send, forgery: ForgeryBlock) -> list[Send]:
        if forgery.coefficients[self._entry][ECHO] == 0:
            return [Send(send.to, self._forge_message(send.message, forgery, "", np.zeros(1)))]
        # An echo differs per recipient, and is omitted if the recipient's last result has not arrived.
        return [
            Send([recipient], self._forge_message(send.message, forgery, recipient, estimate))
            for recipient in send.to
            if (estimate := self._node.get_previous_estimate(recipient)) is not None
        ]

    @np.errstate(all="ignore")
    def _forge_message(
        self, message: Message, forgery: ForgeryBlock, recipient: str, recipient_estimate: FloatArray
    ) -> Message:
        content = decode(message.payload, EstimateMessage)
        values = np.frombuffer(content.message, "<f8").copy()
        coefficients, confidence = forgery.coefficients[self._entry], forgery.confidence[self._entry]
        forge_message(values, coefficients, confidence, recipient_estimate, self._sends_fits)
        return message._replace(
            payload=encode(EstimateMessage(recipient, encode_floats(values), content.log))
        )
