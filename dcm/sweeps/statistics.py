"""Means and confidence intervals of a sweep's metrics over its seeds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dcm.sweeps.plan import Label

CONFIDENCE_LEVEL = 0.95


class ConfidenceInterval(NamedTuple):
    mean: float
    half_width: float
    seeds: int
    """The number of seeds that gave a value."""


class PointStatistics(NamedTuple):
    labels: Mapping[str, Label]
    """The point's value on each axis."""
    succeeded: int
    """The number of cells that succeeded."""
    figures: Mapping[str, ConfidenceInterval]
    """The interval of each metric."""
    warning_count: int
    """The number of cells that succeeded with a warning. The intervals include them."""

    def format_warning_suffix(self) -> str:
        return f" ({self.warning_count} with a warning)" if self.warning_count else ""


def compute_point_statistics(
    labels: Mapping[str, Label],
    successful_cells: Sequence[Mapping[str, float | None]],
    metrics: Iterable[str],
    warning_count: int,
) -> PointStatistics:
    """`successful_cells` holds the metric values of each cell. Missing values are excluded."""
    intervals = {
        metric: compute_interval(
            value for cell in successful_cells if (value := cell.get(metric)) is not None
        )
        for metric in metrics
    }
    return PointStatistics(labels, len(successful_cells), intervals, warning_count)


def compute_interval(values: Iterable[float]) -> ConfidenceInterval:
    """Compute the mean and its confidence interval by Student's t distribution.

    The mean of no values is NaN. So is the half-width for a single value, or if a value is not finite.
    """
    from scipy.special import stdtrit

    sample = np.fromiter(values, dtype=float)
    count = sample.size
    if count == 0 or not np.isfinite(sample).all():
        return ConfidenceInterval(sum(sample.tolist()) if count else math.nan, math.nan, count)
    if sample.min() == sample.max():
        # Rounding in the sum would give a deterministic scenario a half-width of about 1e-19.
        return ConfidenceInterval(float(sample[0]), 0.0 if count > 1 else math.nan, count)
    # Without scaling, the squares of a diverged run's errors would overflow.
    scale = float(np.abs(sample).max())
    scaled = sample / scale
    quantile = float(stdtrit(count - 1, (1 + CONFIDENCE_LEVEL) / 2))
    half_width = quantile * float(scaled.std(ddof=1)) / math.sqrt(count) * scale
    return ConfidenceInterval(float(scaled.mean()) * scale, half_width, count)
