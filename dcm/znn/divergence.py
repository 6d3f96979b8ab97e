"""The detection of a solution that diverges, independent of the equation's units.

X has diverged if it is far above the scale of the exact solution, and if both X and its error are far above
a level that the run had already reached. The first condition accepts a solution that grows or crosses zero,
the second one a large `initial`. An error that `equation.disturbance` can account for is no divergence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.problem import Problem
from dcm.znn.settings import GroupSettings
from dcm.znn.stability import describe_excessive_gain, describe_superlinear_activation
from dcm.znn.tolerances import TIE_MARGIN

MAX_SOLUTION_ENTRY = 1e60
"""Above this limit an honest step could overflow, whatever the equation's scale."""

_STOP_FACTOR = 100 * TIE_MARGIN
_FINAL_FACTOR = 3 * TIE_MARGIN
_RANGE_FACTOR = 2 * TIE_MARGIN
_SLOW_GROWTH = 1.02 * TIE_MARGIN
_FAST_GROWTH = 1.1 * TIE_MARGIN
_MIN_UNSTABLE_ERROR = 0.01 * TIE_MARGIN
"""As a fraction of the error of X = 0."""
_FIRST_WINDOW_LENGTH = 8
_GROWTH_WINDOW_COUNT = 4


class Level(NamedTuple):
    """The largest absolute entry of X and its error, in one round or as the maxima of a window of rounds."""

    magnitude: float
    error: float


@dataclass(frozen=True)
class DivergenceMonitor:
    """The history of X up to sample `index`.

    `baseline` is the lowest level of the initial X and of the completed windows. Windows double in length,
    so that an error that oscillates slowly does not lower it at a zero crossing.
    """

    problem: Problem
    index: int
    latest: Level
    window: Level
    baseline: Level
    disturbance_bound: float = 0.0
    """The error that the disturbance would have accumulated without any feedback."""

    @classmethod
    def create_initial(cls, problem: Problem) -> Self:
        level = Level(float(abs(problem.initial).max()), problem.compute_error(0, problem.initial))
        return cls(problem, 0, level, Level(0.0, 0.0), level)

    def add_solution(self, X: FloatArray) -> DivergenceMonitor:
        index, window, baseline = self.index + 1, self.window, self.baseline
        if self.index >= _FIRST_WINDOW_LENGTH and self.index.bit_count() == 1:
            window, baseline = Level(0.0, 0.0), Level(*map(min, baseline, window, strict=True))
        latest = Level(float(abs(X).max()), self.problem.compute_error(index, X))
        window = Level(max(window.magnitude, latest.magnitude), max(window.error, latest.error))
        disturbance_bound = self.disturbance_bound + self.problem.bound_disturbance(self.index)
        return DivergenceMonitor(self.problem, index, latest, window, baseline, disturbance_bound)

    @property
    def has_diverged(self) -> bool:
        """Whether the run must stop at once."""
        return not self.latest.magnitude <= MAX_SOLUTION_ENTRY or self._exceeds(self.latest, _STOP_FACTOR)

    def is_diverging_at_end(
        self, magnitudes: FloatArray, errors: FloatArray, zero_error: float, has_unstable_gains: bool
    ) -> bool:
        """Return whether a run ends in a growth that was too slow or too late for `has_diverged`.

        The series begin with the initial X. `zero_error` is the largest error of X = 0.
        """
        if has_unstable_gains and errors[-1] > _MIN_UNSTABLE_ERROR * zero_error:
            return True
        window_length = len(errors) // _GROWTH_WINDOW_COUNT
        if (
            window_length
            and errors[-window_length:].max() > _FINAL_FACTOR * self.disturbance_bound
            and _is_growing(errors, window_length, _SLOW_GROWTH)
            and _is_growing(magnitudes, window_length, _SLOW_GROWTH)
            and self.problem.is_solution_below(
                float(magnitudes[-window_length:].max()) / _FINAL_FACTOR, self.index
            )
        ):
            return True
        return any(
            _is_growing(errors, length, _FAST_GROWTH)
            and _has_left_earlier_range(errors, length)
            and self._exceeds(_get_final_level(magnitudes, errors, length), _FINAL_FACTOR)
            for length in (window_length >> shift for shift in range(window_length.bit_length()))
        )

    def _exceeds(self, level: Level, factor: float) -> bool:
        return (
            level.magnitude > factor * self.baseline.magnitude
            and level.error > factor * max(self.baseline.error, self.disturbance_bound)
            and self.problem.is_solution_below(level.magnitude / factor, self.index)
        )


def _get_final_level(magnitudes: FloatArray, errors: FloatArray, window_length: int) -> Level:
    return Level(float(magnitudes[-window_length:].max()), float(errors[-window_length:].max()))


def _is_growing(series: FloatArray, window_length: int, factor: float) -> bool:
    """Return whether the maximum of each of the last windows exceeds `factor` times that of the previous."""
    maxima = series[-_GROWTH_WINDOW_COUNT * window_length :].reshape(-1, window_length).max(axis=1)
    return bool((maxima[1:] > factor * maxima[:-1]).all())


def _has_left_earlier_range(series: FloatArray, window_length: int) -> bool:
    """Return whether the last windows end above the run's second half. A bounded oscillation does not."""
    growth_start = len(series) - _GROWTH_WINDOW_COUNT * window_length
    earlier = series[min(len(series) // 2, growth_start) : growth_start + window_length]
    return bool(series[-window_length:].max() > _RANGE_FACTOR * earlier.max())


def describe_divergence(monitor: DivergenceMonitor, groups: Sequence[GroupSettings]) -> str:
    gain_advice, round_number = describe_excessive_gain(groups, monitor.problem.period), monitor.index - 1
    gain_advice = gain_advice or describe_superlinear_activation(groups)
    if not (monitor.problem.is_linear or gain_advice):  # F can be bounded, or even vanish, as X grows
        return (
            f"the solution diverged, to a magnitude of {monitor.latest.magnitude:.3g} in round "
            f"{round_number}: choose an initial closer to a solution, or use verify against attacks"
        )
    advice = gain_advice or (
        "lower the period or the gains (gain is γ times the period), or use the screen verify against attacks"
    )
    return (
        f"the solution diverged, to an error of {monitor.latest.error:.3g} in round {round_number}: {advice}"
    )
