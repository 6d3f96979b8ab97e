"""Exponential backoff for slow nodes. A responsive node that always times out would delay every round."""

from collections.abc import Iterable
from typing import NamedTuple

MAX_BACKOFF_ROUNDS = 64
"""Each timeout doubles a node's backoff up to this limit, and this many rounds without one halve it."""


def get_retransmission_interval(timeout_count: int) -> int:
    """Return the ticks until a node's next timeout, after `timeout_count` timeouts in one round."""
    return 1 + timeout_count // 16


class _Backoff(NamedTuple):
    last_timeout_round: int
    round_count: int


class TimeoutBackoff:
    def __init__(self) -> None:
        self._backoffs: dict[str, _Backoff] = {}

    def record_timeouts(self, names: Iterable[str], round_number: int) -> None:
        for name in names:
            last_timeout_round, round_count = self._backoffs.get(name, (round_number, 0))
            if round_count and last_timeout_round == round_number:
                continue  # at most one timeout per round counts
            halving_count = (round_number - last_timeout_round) // MAX_BACKOFF_ROUNDS
            round_count = min(max(1, (2 * round_count) >> halving_count), MAX_BACKOFF_ROUNDS)
            self._backoffs[name] = _Backoff(round_number, round_count)

    def should_wait_for(self, name: str, round_number: int) -> bool:
        backoff = self._backoffs.get(name)
        return backoff is None or round_number >= backoff.last_timeout_round + backoff.round_count
