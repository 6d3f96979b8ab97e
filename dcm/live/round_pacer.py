"""Limiting the rate at which an aggregator starts rounds."""

import time
from collections.abc import Callable, Sequence

from dcm.live.aggregator_journal import get_certified_rounds
from dcm.messages.envelope import SignedMessage
from dcm.messages.node import Action, Node, Send, SetTimer
from dcm.workload.private_data import get_idle_delay


class RoundPacer:
    """Defers the messages and timers of each round until `pace` seconds after the previous round's start.

    A late round shifts the schedule: later rounds do not make up for it. `on_certified(round_number,
    seconds)` receives the time from a round's start to its certificate.
    """

    def __init__(
        self,
        aggregator: Node,
        pace: float,
        on_certified: Callable[[int, float], None],
        clock: Callable[[], float] = time.monotonic,
        is_waiting_for_sample: Callable[[], bool] = lambda: False,
    ) -> None:
        self.round_start_time = clock()
        """When the current round started, or is scheduled to start."""
        self._aggregator = aggregator
        self._pace = pace
        self._on_certified = on_certified
        self._clock = clock
        self._is_waiting_for_sample = is_waiting_for_sample
        self._deferred_round: int | None = None
        self._deferred_actions: list[Action] = []

    def start(self) -> Sequence[Action]:
        self.round_start_time = self._clock()
        return self._defer_early_actions(self._aggregator.start())

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        self._postpone_round_start()
        return self._defer_early_actions(self._aggregator.receive(message))

    def tick(self) -> Sequence[Action]:
        if self._deferred_round is not None:
            return ()  # the previous round's timer: this round's timer is among the deferred actions
        self._postpone_round_start()
        return self._defer_early_actions(self._aggregator.tick())

    def limit_timeout(self, timeout: float) -> float:
        """Shorten `timeout` so that it expires when the deferred actions are due."""
        if self._deferred_round is None:
            return timeout
        return min(timeout, self.round_start_time - self._clock())

    def release_due_actions(self) -> Sequence[Action]:
        if self._deferred_round is None or self._clock() < self.round_start_time:
            return ()
        actions, self._deferred_actions, self._deferred_round = self._deferred_actions, [], None
        return actions

    def _postpone_round_start(self) -> None:
        """A stream's round starts with the event that brings its sample."""
        if self._is_waiting_for_sample():
            self.round_start_time = self._clock()

    def _defer_early_actions(self, actions: Sequence[Action]) -> Sequence[Action]:
        """Return the actions that may be performed now, and keep the others."""
        if certified_rounds := get_certified_rounds(actions):
            now, last_record = self._clock(), certified_rounds[-1].result.record
            self._on_certified(certified_rounds[0].result.record.round, now - self.round_start_time)
            pace = max(self._pace, get_idle_delay(certified_rounds[-1].result.next_round.computation))
            self.round_start_time = min(max(self.round_start_time + pace, now), now + pace)
            is_early = now < self.round_start_time and not last_record.is_final
            self._deferred_round, self._deferred_actions = last_record.round + 1 if is_early else None, []
        if self._deferred_round is None:
            return actions
        immediate_actions: list[Action] = []
        for action in actions:
            is_deferred = isinstance(action, SetTimer) or (
                isinstance(action, Send) and action.message.round == self._deferred_round
            )
            (self._deferred_actions if is_deferred else immediate_actions).append(action)
        return immediate_actions
