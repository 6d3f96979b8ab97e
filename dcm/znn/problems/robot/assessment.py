"""A robot run's drift, its grasp error, and the intervals in which it missed its target."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, Protocol, override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.box import Box
from dcm.znn.problems.robot.settings import RobotSettings
from dcm.znn.problems.robot.summary import MissedInterval, RobotSummary

MAX_STORED_INTERVALS = 100
MAX_DESCRIBED_INTERVALS = 3
# A blend of several groups' steps comes close to an active limit, but need not equal it.
POSITION_MARGIN = 1e-3
VELOCITY_FRACTION = 0.99

_LIMIT_KEYS = {"lower": "at_lower_limit", "upper": "at_upper_limit", "velocity": "at_velocity_limit"}


class AssessedRobot(Protocol):
    """The part of RobotProblem that this module reads."""

    settings: RobotSettings
    initial: FloatArray
    limits: Box

    def get_max_step(self, index: int) -> FloatArray: ...

    def get_entry_name(self, entry_index: int) -> str: ...

    def compute_pose_errors(self, index: int, X: FloatArray) -> FloatArray: ...

    def bound_residual_rounding(self, index: int, X: FloatArray) -> float: ...


class RobotAssessment(Assessment):
    def __init__(self, problem: AssessedRobot) -> None:
        self._problem = problem
        self.columns = ("grasp_error",) if len(problem.settings.arms) > 1 else ()
        self._X = problem.initial
        self._max_grasp_error = 0.0
        self._missed_round_count = 0
        self._intervals: list[MissedInterval] = []
        self._max_rounding_error = 0.0

    @override
    def add_solution(self, index: int, X: FloatArray, error: float) -> Sequence[float]:
        problem = self._problem
        if error > problem.settings.tolerance:
            self._add_missed_round(index - 1, X, error)
            rounding_error = problem.bound_residual_rounding(index, X)
            self._max_rounding_error = max(self._max_rounding_error, rounding_error)
        self._X = X
        if not self.columns:
            return ()
        pairs = combinations(problem.compute_pose_errors(index, X).tolist(), 2)
        grasp_error = max(math.dist(*pair) for pair in pairs)
        self._max_grasp_error = max(self._max_grasp_error, grasp_error)
        return (grasp_error,)

    @override
    def get_summary_fields(self) -> RobotSummary:
        fields = RobotSummary(drift=math.dist(self._X.ravel(), self._problem.initial.ravel()))
        if self.columns:
            fields["max_grasp_error"] = self._max_grasp_error
        fields["missed_rounds"] = self._missed_round_count
        if self._intervals:
            fields["missed_intervals"] = [interval.copy() for interval in self._intervals]
        return fields

    @override
    def get_tolerance(self, name: str) -> float | None:
        if name == "drift":
            return 4 * math.ulp(self.get_summary_fields()["drift"])
        return self._max_rounding_error if name == "missed_intervals" else None

    def _add_missed_round(self, round_number: int, X: FloatArray, error: float) -> None:
        self._missed_round_count += 1
        if not self._intervals or self._intervals[-1]["last_round"] != round_number - 1:
            if len(self._intervals) == MAX_STORED_INTERVALS:
                return
            self._intervals.append(
                MissedInterval(
                    first_round=round_number,
                    last_round=round_number,
                    max_error=error,
                    at_lower_limit=[],
                    at_upper_limit=[],
                    at_velocity_limit=[],
                )
            )
        interval, problem = self._intervals[-1], self._problem
        interval["last_round"], interval["max_error"] = round_number, max(interval["max_error"], error)
        lower, upper = problem.limits
        is_fast = abs(X - self._X) >= VELOCITY_FRACTION * problem.get_max_step(round_number)
        is_low, is_high = X - lower <= POSITION_MARGIN, upper - X <= POSITION_MARGIN
        interval["at_lower_limit"] = _add_joints(interval["at_lower_limit"], is_low)
        interval["at_upper_limit"] = _add_joints(interval["at_upper_limit"], is_high)
        interval["at_velocity_limit"] = _add_joints(interval["at_velocity_limit"], is_fast)


def _add_joints(joint_numbers: Sequence[int], is_selected: np.ndarray) -> list[int]:
    return sorted({*joint_numbers, *(np.flatnonzero(is_selected) + 1).tolist()})


def describe_missed_target(
    problem: AssessedRobot, summary: Mapping[str, Any], get_time: Callable[[int], float] | None
) -> list[str]:
    """Return the warning about the missed rounds of `summary`, if it has any.

    Without `get_time`, which returns the time of a sample, it names rounds.
    """
    if not (intervals := summary.get("missed_intervals")):
        return []
    descriptions = [
        _describe_interval(problem, interval, get_time) for interval in intervals[:MAX_DESCRIBED_INTERVALS]
    ]
    if len(intervals) > MAX_DESCRIBED_INTERVALS:
        descriptions.append("and later: see missed_intervals in summary.json")
    return [
        f"the target was missed by more than tolerance = {problem.settings.tolerance:g} in "
        f"{summary['missed_rounds']:,} of {summary['rounds']:,} rounds: {'; '.join(descriptions)}"
    ]


def _describe_interval(
    problem: AssessedRobot, interval: Mapping[str, Any], get_time: Callable[[int], float] | None
) -> str:
    first, last = interval["first_round"], interval["last_round"]
    limits = [
        f"the {limit} limit of {', '.join(problem.get_entry_name(number - 1) for number in interval[key])}"
        for limit, key in _LIMIT_KEYS.items()
        if interval[key]
    ]
    if get_time:
        start, end = get_time(first + 1), get_time(last + 1)
        times = f"at t = {start:.14g}" if first == last else f"from t = {start:.14g} to {end:.14g}"
    else:
        times = f"in round {first}" if first == last else f"in rounds {first} to {last}"
    return f"{times} by up to {interval['max_error']:.3g}, at {' and '.join(limits) or 'no joint limit'}"
