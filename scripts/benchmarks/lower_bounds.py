"""The time of a job's signatures and solves alone, on one thread."""

import numpy as np

from benchmarks.timing import time_call
from dcm.messages.keys import SignatureScheme

MAX_TIMED_SIGNATURES = 3000
"""The time of a larger count is extrapolated."""


def time_signatures(scheme: SignatureScheme, count: int, size: int = 90) -> tuple[float, float]:
    """The seconds to make this many signatures of messages of this size, and to check them."""
    key, message, timed_count = scheme.generate_key(), bytes(size), min(count, MAX_TIMED_SIGNATURES)
    signatures = [key.sign(message) for _ in range(timed_count)]

    def verify_signatures() -> None:
        if not all(key.public.verify(message, signature) for signature in signatures):
            raise RuntimeError("a signature does not verify")

    signing_time = time_call(lambda: [key.sign(message) for _ in range(timed_count)])
    return signing_time * count / timed_count, time_call(verify_signatures) * count / timed_count


def time_solves(size: int, count: int) -> float:
    """The seconds to solve this many dense systems, each for one vector."""
    A, b = np.random.default_rng(0).normal(size=(size, size)), np.ones((size, 1))
    return time_call(lambda: [np.linalg.solve(A, b) for _ in range(count)])
