"""The search for a pole or a rank loss between two samples of expressions.

Both are zeros of a scalar g: a denominator, or the volume of P. With v = log |g|, a zero of multiplicity m in
[a, b] makes the convexity (b − a)(v′(b) − v′(a)) at least 4m, however short the interval is. Without a zero
it tends to 0. The search therefore subdivides an interval for as long as its convexity stays large.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.denominators import DENOMINATORS, compile_denominators
from dcm.znn.equation.expression_graph import ExpressionEvaluator
from dcm.znn.equation.forms import Form
from dcm.znn.equation.singularity import CheckedSample, Singularity, SingularityCheck
from dcm.znn.equation.time_series import ValueAndDerivative

_MIN_CONVEXITY = 0.9
_MAX_RELATIVE_CHANGE = 0.45
"""A zero of multiplicity m gives τ |v′| ≥ 2m at the nearer sample."""
_MAX_INTERVAL_COUNT = 3
"""The number of subintervals that are subdivided further. It bounds the cost for a P that oscillates."""
_VALUES_PER_BLOCK = 2**17
_MAX_BLOCK_LENGTH = 256
_FAR_DISTANCE_RATIO = 32
_MIN_POLE_VARIATION = 0.01
"""Relative to the entry. Cancellation near a removable singularity causes smaller variations."""

type _LogEvaluator = Callable[[FloatArray], ValueAndDerivative]
"""Evaluates v and v′, with one row per time and one column per function."""


def _measure_intervals(times: FloatArray, logs: ValueAndDerivative) -> tuple[FloatArray, FloatArray]:
    """Return the largest convexity of each interval, and a score that also reveals unresolved variation."""
    (values, rates), widths = logs, np.diff(times)[:, None]
    with np.errstate(all="ignore"):
        is_zero = values == -np.inf
        convexities = np.where(is_zero[:-1] | is_zero[1:], np.inf, widths * np.diff(rates, axis=0))
        trapezoid_errors = np.diff(values, axis=0) - widths * (rates[:-1] + rates[1:]) / 2
        scores = np.fmax(abs(convexities), abs(trapezoid_errors))
    return np.fmax.reduce(convexities, axis=1, initial=0), np.fmax.reduce(scores, axis=1, initial=0)


def _find_zeros(
    evaluate: _LogEvaluator, start: float, end: float, resolution: float, count: int
) -> list[float]:
    """Return some zeros in [start, end], to within `resolution`. Each pass makes `count` subintervals."""
    # Uneven fractions avoid round times, at which a removable singularity evaluates to NaN.
    fractions = np.linspace(0, 1, count + 1) ** 1.03
    intervals, zeros = [(start, end)], []
    while intervals:
        candidates = []
        for lower, upper in intervals:
            times = np.append(lower + (upper - lower) * fractions[:-1], upper)
            convexities, scores = _measure_intervals(times, evaluate(times))
            for index in np.flatnonzero(scores > _MIN_CONVEXITY):
                if times[index + 1] - times[index] > resolution:
                    candidates.append((-scores[index], times[index], times[index + 1]))
                elif convexities[index] > _MIN_CONVEXITY:
                    zeros.append(float(times[index] + times[index + 1]) / 2)
        intervals = [(lower, upper) for _, lower, upper in sorted(candidates)[:_MAX_INTERVAL_COUNT]]
    return sorted(zeros)


class SingularitySearch:
    """Sample k is at t = k·period."""

    def __init__(self, form: Form, evaluator: ExpressionEvaluator, period: float, unknown_count: int) -> None:
        self._form, self._evaluator, self._period = form, evaluator, period
        self._subinterval_count = 16 if unknown_count <= 20 else 4
        self._get_denominator_scores = lru_cache(2)(self._compute_denominator_scores)

    def find_singularity(self, index: int, start: CheckedSample, end: CheckedSample) -> Singularity | None:
        """Search between the samples `index` − 1 and `index`, which are valid."""
        if self._may_have_pole(index):
            for t in self._search_interval(self._evaluate_log_denominators, index):
                if entry_name := self._find_unbounded_entry(t):
                    return Singularity(t, entry_name)
        if self._may_lose_rank(start, end):
            for t in self._search_interval(self._evaluate_log_volumes, index):
                return Singularity(t, None)
        return None

    def _search_interval(self, evaluate: _LogEvaluator, index: int) -> list[float]:
        start, end = (index - 1) * self._period, index * self._period
        with np.errstate(all="ignore"):
            return _find_zeros(evaluate, start, end, self._get_resolution(end), self._subinterval_count)

    def _get_resolution(self, t: float) -> float:
        """Within about √ε·t of a double root, as in t² − 2t + 1, the values are only rounding errors."""
        return min(max(2e-7 * t, 1e-6 * self._period), 1e-3 * self._period)

    def _may_lose_rank(self, start: CheckedSample, end: CheckedSample) -> bool:
        """Apply three necessary conditions in the order of their cost, unless the derivatives miss a step."""
        max_speed, samples = _MAX_RELATIVE_CHANGE / self._period, (start, end)
        (start_check, start_offset), (end_check, end_offset) = samples
        speed = max(start_check.derivative_norms[start_offset], end_check.derivative_norms[end_offset])
        margin = min(start_check.min_singular_values[start_offset], end_check.min_singular_values[end_offset])
        change = end_check.P.value[end_offset] - start_check.P.value[start_offset]
        if np.vdot(change, change) > max(margin, 2 * self._period * speed) ** 2:
            return True
        if speed < max_speed * margin:
            return False
        logs = np.array([[series[offset] for series in check.log_volumes] for check, offset in samples])
        _, scores = _measure_intervals(
            np.array([0, self._period]), ValueAndDerivative(logs[:, :1], logs[:, 1:])
        )
        return bool(scores[0] > _MIN_CONVEXITY) and not all(
            check.estimate_relative_speed(offset) < max_speed for check, offset in samples
        )

    def _evaluate_log_volumes(self, times: FloatArray) -> ValueAndDerivative:
        matrices = self._evaluator.evaluate_matrices(times, self._form.matrix_names)
        P, _ = self._form.convert_to_linear(*matrices.values())
        invalid_offsets = np.flatnonzero(~np.isfinite(P.value).all(axis=(1, 2))).tolist()
        values, rates = SingularityCheck(self._form.operator_name, P, invalid_offsets).log_volumes
        return ValueAndDerivative(values[:, None], rates[:, None])

    @cached_property
    def _denominators(self) -> ExpressionEvaluator | None:
        return compile_denominators(self._evaluator.graph)

    def _may_have_pole(self, index: int) -> bool:
        if self._denominators is None:
            return False
        block_length = max(4, min(_MAX_BLOCK_LENGTH, _VALUES_PER_BLOCK // self._denominators.node_count))
        offset = (index - 1) % block_length
        return self._get_denominator_scores(index - 1 - offset, block_length)[offset] > _MIN_CONVEXITY

    def _compute_denominator_scores(self, first_index: int, interval_count: int) -> list[float]:
        times = (first_index + np.arange(interval_count + 1, dtype=np.float64)) * self._period
        scores: list[float] = _measure_intervals(times, self._evaluate_log_denominators(times))[1].tolist()
        return scores

    def _evaluate_log_denominators(self, times: FloatArray) -> ValueAndDerivative:
        assert self._denominators is not None
        values, derivatives = self._denominators.evaluate_matrices(times, [DENOMINATORS])[DENOMINATORS]
        with np.errstate(all="ignore"):
            return ValueAndDerivative(np.log(abs(values[:, 0])), derivatives[:, 0] / values[:, 0])

    def _find_unbounded_entry(self, t: float) -> str | None:
        """Name an entry that has a pole at `t`. The singularity of sin(t − 1) / (t − 1) is removable.

        The variation |f′|·distance tends to 0 at a removable singularity or a jump. It is constant for a
        logarithm, and grows for any other pole.
        """
        near_distance = max(8 * self._get_resolution(t), 1e-3 * self._period)
        offsets = near_distance * np.array([-1, 1, -_FAR_DISTANCE_RATIO, _FAR_DISTANCE_RATIO])
        matrices = self._evaluator.evaluate_matrices(t + offsets, self._form.matrix_names)
        for name, (values, derivatives) in matrices.items():
            with np.errstate(all="ignore"):
                near, far = np.split(abs(derivatives * offsets[:, None, None]), 2)
                is_unbounded = (near > 0.7 * far) & (near > _MIN_POLE_VARIATION * abs(values[2:]))
            if len(entries := np.argwhere(is_unbounded | np.isinf(values[:2]))):
                return self._form.format_entry_name(name, *entries[0, 1:])
        return None
