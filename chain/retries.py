"""Backoff for operations that are repeated until a timeout."""

import random
import time
from collections.abc import Callable, Iterator

from chain.types import ChainError


def generate_backoff_delays(initial_delay: float, max_delay: float) -> Iterator[float]:
    """Exponential backoff, with jitter so that processes that failed together do not retry together."""
    delay = initial_delay
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(2 * delay, max_delay)


def generate_attempts(timeout: float) -> Iterator[None]:
    """Yield at once, and again after each backoff delay until `timeout` seconds have passed."""
    deadline = time.monotonic() + timeout
    for delay in generate_backoff_delays(0.01, 0.5):
        yield
        if time.monotonic() >= deadline:
            return
        time.sleep(delay)


def call_with_retries[Result](
    function: Callable[[], Result], timeout: float, is_transient: Callable[[ChainError], bool] = bool
) -> Result:
    """Repeat `function` while it raises a `ChainError` that `is_transient` accepts, for `timeout` seconds."""
    for _ in generate_attempts(timeout):
        try:
            return function()
        except ChainError as error:
            if not is_transient(error):
                raise
            last_error = error
    raise last_error
