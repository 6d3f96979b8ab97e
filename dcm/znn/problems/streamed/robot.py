"""A stream of `form = "robot"`, whose samples are the target pose."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, Self, override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.tables import Table
from dcm.znn.equation.time_series import ValueAndDerivative
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.extrapolation import ExtrapolationWeights
from dcm.znn.problems.problem import IntegralState, Model, ProblemInputs
from dcm.znn.problems.robot.assessment import RobotAssessment, describe_missed_target
from dcm.znn.problems.robot.problem import RobotProblem
from dcm.znn.problems.robot.settings import RobotSettings
from dcm.znn.problems.robot.summary import RobotSummary
from dcm.znn.problems.robot.target import (
    SIGNAL_NAMES,
    Target,
    extrapolate_signals,
    reject_other_units,
    select_signal_columns,
    unwrap_history,
)
from dcm.znn.problems.robot.urdf import MAX_MAGNITUDE
from dcm.znn.problems.streamed.sample_layout import SampleLayout
from dcm.znn.problems.streamed.sample_times import differentiate_values, select_derivative_intervals
from dcm.znn.problems.streamed.settings import StreamSettings
from dcm.znn.problems.streamed.window import SampleAssessment, SampleWindow, SolutionLog, StreamProblem
from dcm.znn.step_system import StepSystem

_SHAPES_USAGE = "a robot's target is { position = [3] } or { position = [3], rpy = [3] }"


def read_signals(payload: bytes) -> FloatArray:
    """Return the six signals of a usable sample."""
    values = np.frombuffer(payload, "<f8", offset=8)
    return values if len(values) == len(SIGNAL_NAMES) else np.concatenate([values, np.zeros(3)])


class _WindowTarget(Target):
    def __init__(self, window: SampleWindow, period: float, has_orientation: bool) -> None:
        self._window, self.period, self.has_orientation = window, period, has_orientation
        self._latest: tuple[int, ValueAndDerivative] | None = None

    @override
    def get_time(self, index: int) -> float:
        return SampleLayout.unpack_time(self._window.get_payload(index))

    @override
    def get_sample(self, index: int) -> ValueAndDerivative:
        if (latest := self._latest) is None or latest[0] != index:
            intervals = select_derivative_intervals(self._window.list_intervals(index, self.period, 2))
            values = list(self._read_history(index, len(intervals) + 1))
            sample = ValueAndDerivative(values[0], differentiate_values(values, intervals, self.period))
            self._latest = latest = index, sample
        return latest[1]

    @override
    def extrapolate(self, index: int, weights: ExtrapolationWeights) -> FloatArray:
        return extrapolate_signals(self._read_history(index, len(weights.values)), weights)

    def _read_history(self, index: int, count: int) -> FloatArray:
        return unwrap_history(
            np.array([read_signals(self._window.get_payload(index - lag)) for lag in range(count)])
        )


class _LoggedRobotAssessment(RobotAssessment):
    """Numbers the missed intervals by round, where RobotAssessment numbers them by sample."""

    def __init__(self, problem: RobotProblem, log: SolutionLog) -> None:
        super().__init__(problem)
        self._log = log

    @override
    def get_summary_fields(self) -> RobotSummary:
        fields = super().get_summary_fields()
        for interval in fields.get("missed_intervals", ()):
            interval["first_round"] = self._log.get_round_number(interval["first_round"] + 1)
            interval["last_round"] = self._log.get_round_number(interval["last_round"] + 1)
        return fields


class RobotStreamProblem(RobotProblem, StreamProblem):
    """With several arms and no `relative`, the anchor is the first sample, which fixes the grasps."""

    def __init__(self, settings: RobotSettings, inputs: ProblemInputs, stream: StreamSettings) -> None:
        from dcm.znn.problems.robot.mechanism import Mechanism  # imports Pinocchio

        shapes = stream.get_shapes(
            ("position", "rpy") if "rpy" in stream.shapes else ("position",), _SHAPES_USAGE
        )
        if set(shapes.values()) != {(3, 1)}:
            raise InputError(f"stream.shapes: {_SHAPES_USAGE}")
        self.layout = SampleLayout(shapes, MAX_MAGNITUDE)
        self.column_names = SIGNAL_NAMES[: 3 * len(shapes)]
        self._has_orientation = has_orientation = "rpy" in shapes
        placeholder = bytes(self.layout.size)
        self._window = SampleWindow(lambda _: placeholder, range(1), b"")
        super().__init__(settings, inputs)
        self.assessment_columns = RobotAssessment(self).columns
        self._get_mechanism = lru_cache(2)(
            lambda anchor: Mechanism(self.arms, settings, has_orientation, read_signals(anchor))
        )

    @override
    def select_columns(self, header: Table) -> Sequence[str]:
        columns = select_signal_columns(header)
        if len(columns) != len(self.column_names):
            correction = "add the columns" if self._has_orientation else "add rpy = [3] to it, or delete them"
            raise InputError(
                f"{header.name}: stream.shapes and the header disagree on roll, pitch and yaw: {correction}"
            )
        reject_other_units(header, [name for name in ("t", "time", *columns) if name in header])
        return columns

    @override
    def assess_sample(self, payload: bytes, anchor: bytes) -> SampleAssessment:
        needs_anchor = len(self.arms) > 1 and not self.settings.relative
        return SampleAssessment(None, anchor or (payload if needs_anchor else b""))

    @override
    def bind_window(self, window: SampleWindow) -> Self:
        problem = copy(self)
        problem._window = window
        mechanism = self._get_mechanism(window.anchor) if window.anchor else self.mechanism
        target = _WindowTarget(window, self.period, self._has_orientation)
        problem._bind_target(target, mechanism, problem.get_max_step(window.indices[-1]))
        return problem

    @override
    def get_max_step(self, index: int) -> FloatArray:
        """After an early sample the arm has less time. After a late one it still has one period."""
        return min((1.0, *self._window.list_intervals(index, self.period, 1))) * self.max_step

    @override
    def create_system(
        self, model: Model, index: int, X: FloatArray, integral_state: IntegralState | None
    ) -> StepSystem:
        model = model.bind_intervals(self._window.list_intervals(index, self.period))
        return super().create_system(model, index, X, integral_state)

    @override
    def create_log_assessment(self, log: SolutionLog) -> Assessment:
        return _LoggedRobotAssessment(self, log)

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        return describe_missed_target(self, summary, None)

    @override
    def _create_target(self, inputs: ProblemInputs) -> Target:
        return _WindowTarget(self._window, inputs.period, self._has_orientation)
