"""The bounds that keep the transaction of any record within a block of 4.7M gas, Besu's default.

The worst case also has 64 signatures and one replacement. Silencings and admissions beyond a bound follow in
later rounds.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple


class RecordLimits(NamedTuple):
    max_silencing_cost: int
    get_silencing_cost: Callable[[str], int]
    max_admissions: int
    max_body_size: int
    """The bytes above which a body's lists move to the annex."""

    def limit_silencings(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the longest prefix of `names` within `max_silencing_cost`."""
        costs = accumulate(map(self.get_silencing_cost, names))
        return tuple(name for name, cost in zip(names, costs, strict=True) if cost <= self.max_silencing_cost)


def _count_storage_words(name: str) -> int:
    """Solidity stores a string below 32 bytes in the word of its length."""
    size = len(name.encode())
    return 1 if size < 32 else 1 + (size + 31) // 32


# A silenced word takes about 31,000 gas, and an admission about 52,000.
RECORD_LIMITS = RecordLimits(64, _count_storage_words, max_admissions=16, max_body_size=16 << 10)
