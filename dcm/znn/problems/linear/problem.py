"""The Problem with F = P X − Q."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.workload.scenario import PublishedFile
from dcm.znn import format_1
from dcm.znn.equation import Equation, EquationSettings, build_equation, compute_linear_residual
from dcm.znn.equation.measured_equation import MeasuredEquation
from dcm.znn.norms import compute_norm, compute_score
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.linear.assessment import MAX_RELATIVE_ROUNDING, LinearAssessment
from dcm.znn.problems.linear.model_evaluation import ModelEvaluation
from dcm.znn.problems.linear.rounding import compute_error_tolerances, compute_residual_tolerance
from dcm.znn.problems.linear.solution_scale import SolutionScale
from dcm.znn.problems.problem import IntegralState, Model, Problem, ProblemInputs
from dcm.znn.step_system import StepSystem

_CACHED_SAMPLE_COPIES = 32
"""Eight cached blocks, each with the values and derivatives of the original and of the square system."""


class LinearProblem(Problem):
    settings_type: ClassVar = EquationSettings
    error_label: ClassVar[str] = "residual ‖PX − Q‖"
    is_linear: ClassVar[bool] = True

    def __init__(self, settings: EquationSettings, inputs: ProblemInputs) -> None:
        self.noise_free = equation = self._build_equation(settings, inputs)
        """The equation against which errors are reported."""
        if settings.get_noise_levels():
            equation = MeasuredEquation(settings, equation, inputs.round_count, inputs.seed)
        self.equation = equation
        """The equation from which steps, scores and weights are computed."""
        self.is_complex = equation.is_complex
        self.period, self.initial = equation.period, equation.initial
        self.solution_shape, self.residual_shape = equation.solution_shape, equation.shape
        self.stored_format, self.noise = equation.stored_format, settings.noise
        self.has_truth, self.has_exact_derivatives = equation.has_truth, equation.has_exact_derivatives
        self.max_round_count = equation.max_round_count
        self._samples_file = settings.samples
        self._scale = SolutionScale(equation, self.noise)
        self._latest_error = (-1, self.initial, self.initial)
        """The index, X and E of the latest system. The groups of a round share E."""

    @override
    def get_time(self, index: int) -> float:
        return self.equation.get_sample(index).t

    @override
    def evaluate(self, index: int, X: FloatArray) -> FloatArray:
        _, P, Q, _, _ = self.equation.get_sample(index)
        return compute_linear_residual(P, Q, X)

    @override
    def create_system(
        self, model: Model, index: int, X: FloatArray, integral_state: IntegralState | None
    ) -> StepSystem:
        latest_index, latest_X, error = self._latest_error
        if latest_index != index or latest_X is not X:
            error = self.evaluate(index, X)
            error.flags.writeable = False
            self._latest_error = (index, X, error)
        return ModelEvaluation(model, self.equation, index, X, error, integral_state).build_system(self.noise)

    @override
    def compute_error(self, index: int, X: FloatArray) -> float:
        return self.noise_free.compute_error(index, X)

    @override
    def bound_residual_rounding(self, index: int, X: FloatArray) -> float:
        return compute_residual_tolerance(self.equation, index, X)

    @override
    def condense_solution(self, X: FloatArray) -> FloatArray:
        return np.array([[compute_norm(X)], [abs(X).max()]])

    @override
    def bound_error_rounding(self, index: int, X: FloatArray, error: float) -> tuple[float, float]:
        X_norm, max_entry = X.ravel().tolist()
        if self.stored_format == 1:
            tolerance = format_1.compute_error_tolerance(self.equation, index, X_norm, max_entry)
            return tolerance, tolerance
        return compute_error_tolerances(self.noise_free, index, X_norm, error)

    @override
    def find_fault(self, index: int) -> str | None:
        if (fault := self.noise_free.find_fault(index)) or self.equation is self.noise_free:
            return fault
        return (fault := self.equation.find_fault(index)) and f"with measurement_noise, {fault}"

    @override
    def is_solution_below(self, limit: float, index: int) -> bool:
        return self._scale.is_below(limit, index)

    @override
    def compute_exact_solution(self, index: int, X: FloatArray) -> FloatArray:
        return self.noise_free.compute_exact_solution(index)

    @override
    def compute_solution_error(self, index: int, X: FloatArray) -> float:
        return compute_score(X.reshape(self.solution_shape) - self.noise_free.compute_exact_solution(index))

    @override
    def create_assessment(self, round_count: int) -> Assessment:
        return LinearAssessment(self.noise_free, round_count)

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        if (rounding_bound := summary.get("rounding_bound", 0.0)) <= MAX_RELATIVE_ROUNDING:
            return []
        return [
            f"the solution is unreliable: rounding may account for {rounding_bound:.0%} of it, because "
            "P is too ill-conditioned for its least-squares residual or for the precision of the entries"
        ]

    @override
    def get_published_files(self) -> Mapping[str, PublishedFile]:
        file_name, projection = self._samples_file, self.equation.samples_projection
        return {file_name: PublishedFile(*projection)} if file_name and projection else {}

    @override
    def prefetch_samples(self, index: int, lookahead_fraction: float) -> None:
        for equation in {self.equation, self.noise_free}:
            equation.get_sample(index + int(lookahead_fraction * equation.block_length))

    @override
    def estimate_cache_size(self) -> int:
        copy_count = _CACHED_SAMPLE_COPIES * len({self.equation, self.noise_free})
        return copy_count * self.equation.block_length * 8 * self.shape[0] * sum(self.shape)

    def _build_equation(self, settings: EquationSettings, inputs: ProblemInputs) -> Equation:
        return build_equation(settings, inputs.period, inputs.files, inputs.stored_format, inputs.round_count)
