"""The event loop of a live node, on the wall clock."""

import time
from collections.abc import Sequence
from typing import Protocol

from dcm.messages.envelope import SignedMessage
from dcm.messages.node import Action, Relay, Send, SetTimer
from dcm.network.channel import MessageChannel


class EventHandler(Protocol):
    """A node, or a wrapper that journals its input or delays its actions."""

    def receive(self, message: SignedMessage) -> Sequence[Action]: ...

    def tick(self) -> Sequence[Action]: ...


class EventLoop:
    """Passes messages and timer expiries to `handler`, and performs the actions that it returns."""

    def __init__(self, handler: EventHandler, channel: MessageChannel, tick_seconds: float) -> None:
        self._handler = handler
        self._channel = channel
        self._tick_seconds = tick_seconds
        self._timer_deadline: float | None = None

    def process_events(self, timeout: float) -> None:
        """Handle the events that occur first within `timeout` seconds."""
        if self._timer_deadline is not None:
            timeout = min(timeout, self._timer_deadline - time.monotonic())
        for message in self._channel.receive(timeout):
            self.perform_actions(self._handler.receive(message))
        if self._timer_deadline is not None and time.monotonic() >= self._timer_deadline:
            self._timer_deadline = None
            self.perform_actions(self._handler.tick())

    def perform_actions(self, actions: Sequence[Action]) -> None:
        for action in actions:
            match action:
                case Send(recipients, message):
                    self._channel.send(recipients, message)
                case Relay(recipients, signed_message):
                    self._channel.transmit(recipients, signed_message.raw)
                case SetTimer(tick_count):
                    self._timer_deadline = time.monotonic() + tick_count * self._tick_seconds
