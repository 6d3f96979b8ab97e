"""The weights that extrapolate the most recent samples of a signal one period ahead."""

from functools import cache, lru_cache
from itertools import accumulate
from math import comb, prod
from typing import NamedTuple

from dcm.errors import InputError

MAX_SAMPLE_COUNT = 4
STREAM_HISTORY_LENGTH = 5
"""The number of earlier samples that a round of a stream can read."""
MAX_GAP_RATIO = 8
"""A polynomial does not span an interval that exceeds this multiple of the period and of another interval."""

type Intervals = tuple[float, ...]
"""The times between the most recent samples of a stream in periods, newest first."""

_HERMITE_WEIGHTS: dict[int, tuple[tuple[float, ...], tuple[float, ...]]] = {
    1: ((1,), (1,)),
    2: ((-4, 5), (4, 2)),
    3: ((-18, 9, 10), (9, 18, 3)),
    4: ((-128 / 3, -36, 64, 47 / 3), (16, 72, 48, 4)),
}
"""By sample count: the weights of the values and of τ times the derivatives."""


class ExtrapolationWeights(NamedTuple):
    """The estimate is Σ values[i] f(k − i) + rates[i] ḟ(k − i). `rates` includes the factor τ."""

    values: tuple[float, ...]
    rates: tuple[float, ...]


@cache
def compute_polynomial_weights(sample_count: int) -> tuple[float, ...]:
    """Return the weights for the polynomial through `sample_count` values, newest first."""
    return tuple((-1) ** lag * comb(sample_count, lag + 1) for lag in range(sample_count))


def cut_at_gap(intervals: Intervals) -> Intervals:
    """Return the intervals after the latest long gap, across which weights grow as a power of it."""
    limit = MAX_GAP_RATIO * max(1.0, min(intervals, default=1.0))
    return next((intervals[:lag] for lag, interval in enumerate(intervals) if interval > limit), intervals)


@lru_cache(maxsize=64)
def _compute_lagrange_weights(intervals: Intervals) -> tuple[float, ...]:
    """Newton's divided differences, expanded to one weight per value. Whole periods give exact weights."""
    ages = list(accumulate(intervals, initial=0.0))
    return tuple(
        prod(1 + other for other in ages if other != age)
        / prod(other - age for other in ages if other != age)
        for age in ages
    )


def describe_excessive_history(sample_count: int) -> str | None:
    """Return the reason why a stream cannot extrapolate with `sample_count`, if there is one."""
    if sample_count <= (max_count := (STREAM_HISTORY_LENGTH + 1) // 2):
        return None
    return (
        f"sample_count = {sample_count} needs {2 * sample_count} samples, and a round of a stream "
        f"has {STREAM_HISTORY_LENGTH + 1}: use at most {max_count}"
    )


def compute_extrapolation_weights(
    index: int,
    sample_count: int,
    period: float,
    has_exact_derivatives: bool,
    intervals: Intervals | None = None,
) -> ExtrapolationWeights:
    """Interpolate `sample_count` values and derivatives (Hermite), or else twice as many values.

    No sample before the first is used, so the weights are shorter while `index` is small. Without
    `intervals`, the samples are one period apart.
    """
    if intervals is not None:
        if fault := describe_excessive_history(sample_count):
            raise InputError(fault)
        values = _compute_lagrange_weights(cut_at_gap(intervals[: 2 * sample_count - 1]))
        return ExtrapolationWeights(values, (0.0,) * len(values))
    if not has_exact_derivatives:
        values = compute_polynomial_weights(min(2 * sample_count, index + 1))
        return ExtrapolationWeights(values, (0.0,) * len(values))
    return _compute_hermite_weights(min(sample_count, index + 1), period)


@lru_cache(maxsize=256)
def _compute_hermite_weights(sample_count: int, period: float) -> ExtrapolationWeights:
    values, rates = _HERMITE_WEIGHTS[sample_count]
    return ExtrapolationWeights(values, tuple(rate * period for rate in rates))
