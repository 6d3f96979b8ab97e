"""An aggregator's timer while it waits for a round's sample."""

import math


class SampleTimer:
    """Counts ticks up to the stream's timeout. Its intervals grow, so an idle stream sends few messages."""

    def __init__(self, timeout: float | None, tick_seconds: float | None) -> None:
        self._timeout_ticks = None
        if timeout is not None:
            assert tick_seconds, "the driver of a stream with a timeout must pass tick_seconds"
            self._timeout_ticks = max(math.ceil(timeout / tick_seconds), 1)
        self._elapsed_ticks = 0

    @property
    def has_expired(self) -> bool:
        return self._timeout_ticks is not None and self._elapsed_ticks >= self._timeout_ticks

    @property
    def interval(self) -> int:
        """The ticks until the next call of `advance`. After the timeout, the intervals start at 1 again."""
        elapsed, timeout = self._elapsed_ticks, self._timeout_ticks
        if timeout is None:
            return 1 + elapsed // 2
        if elapsed < timeout:
            return min(1 + elapsed // 2, timeout - elapsed)
        return 1 + (elapsed - timeout) // 2

    def advance(self) -> None:
        self._elapsed_ticks += self.interval
