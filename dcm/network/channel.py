"""Signed messages over a transport. The channel holds the node's private key."""

import random
from collections import deque
from collections.abc import Iterable, Iterator

from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, Message, MessageKind, SignedMessage, decode_unverified
from dcm.messages.keys import PrivateKey
from dcm.messages.node import Node
from dcm.network.transport import Transport


class MessageChannel:
    """Signs what `node` sends, and verifies what it receives against `node.keys`.

    Each message to another node is dropped with `loss_probability`, drawn from `seed`.
    """

    def __init__(
        self,
        node: Node,
        private_key: PrivateKey,
        codec: EnvelopeCodec,
        transport: Transport,
        *,
        loss_probability: float = 0,
        seed: int = 0,
    ) -> None:
        self.transport = transport
        self._node = node
        self._private_key = private_key
        self._codec = codec
        self._loss_probability = loss_probability
        self._rng = random.Random(f"{seed} {node.name}")
        self._loopback_queue: deque[bytes] = deque()
        self._last_signed: dict[MessageKind, tuple[Message, bytes]] = {}

    def send(self, recipients: Iterable[str], message: Message) -> None:
        """Sign and transmit `message`. A retransmission reuses the signature."""
        cached = self._last_signed.get(message.kind)
        if not cached or cached[0] != message:
            cached = message, self._codec.sign_message(message, self._private_key)
            self._last_signed[message.kind] = cached
        self.transmit(recipients, cached[1])

    def transmit(self, recipients: Iterable[str], envelope: bytes) -> None:
        for recipient in recipients:
            if recipient == self._node.name:
                self._loopback_queue.append(envelope)
            elif not (self._loss_probability and self._rng.random() < self._loss_probability):
                self.transport.send(recipient, envelope)

    def receive(self, timeout: float) -> Iterator[SignedMessage]:
        """Yield the valid messages that arrive first within `timeout` seconds, then those sent to itself."""
        for envelope in self.transport.receive(0 if self._loopback_queue else timeout):
            try:
                message = self._codec.verify_message(envelope, self._node.keys)
            except ProtocolViolation:
                continue
            yield message
        while self._loopback_queue:
            message = decode_unverified(self._loopback_queue.popleft())  # this channel has just signed it
            if message.sender == self._node.name:
                yield message
