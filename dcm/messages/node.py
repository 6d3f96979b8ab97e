"""A node is a state machine without I/O. It reads no clock, socket or global random state.

Its driver holds its private key, signs what it sends, and passes it only messages with a valid signature.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from dcm.messages.envelope import Message, SignedMessage
from dcm.messages.keys import PublicKey


class Send(NamedTuple):
    """Sign the message and send it. Delivery to the sender itself is reliable."""

    to: Sequence[str]
    message: Message


class Relay(NamedTuple):
    """Forward a message that is already signed."""

    to: Sequence[str]
    message: SignedMessage


class SetTimer(NamedTuple):
    """Call `tick` after `ticks` ticks, replacing any earlier timer. A tick outlasts a fault-free round."""

    ticks: int


class Publish(NamedTuple):
    """Pass a result to the driver."""

    result: object


type Action = Send | Relay | SetTimer | Publish


class Node(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        """The public keys of the senders whose messages this node accepts."""

    def start(self) -> Sequence[Action]: ...

    def receive(self, message: SignedMessage) -> Sequence[Action]: ...

    def tick(self) -> Sequence[Action]: ...
