"""The numbers that a `znn` run reports in rounds.csv, nodes.csv and summary.json."""

import math
from array import array
from collections.abc import Buffer, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.computation import ComputationState
from dcm.consensus.round import RoundResult
from dcm.messages.complex_parts import join_parts
from dcm.numerics.array_types import FloatArray
from dcm.storage.formatting import CsvValue
from dcm.workload.protocols import EarlyTermination
from dcm.znn.blending import Candidate
from dcm.znn.computation import ZnnComputation
from dcm.znn.divergence import describe_divergence
from dcm.znn.node_estimates import NodeEstimates
from dcm.znn.norms import compute_score
from dcm.znn.problems.assessment import Assessment
from dcm.znn.round_state import RunSetup
from dcm.znn.scenario import ZnnScenario
from dcm.znn.settling import choose_settling_threshold, find_settling_index
from dcm.znn.stability import has_unstable_gains
from dcm.znn.step_statistics import StepStatistics
from dcm.znn.summary import NOT_TRACKING_SENTENCE, ZnnSummary
from dcm.znn.tolerances import ErrorTolerances


def compute_steady_state_errors(errors: Buffer, transient_count: int) -> tuple[float, float, float] | None:
    """Return the mean, the root mean square and the maximum. An X outside the domain of F has no error."""
    steady_errors = np.frombuffer(errors)[transient_count:]
    if not len(steady_errors := steady_errors[~np.isnan(steady_errors)]):
        return None
    return (
        math.fsum(steady_errors) / len(steady_errors),
        compute_score(steady_errors) / math.sqrt(len(steady_errors)),
        float(steady_errors.max()),
    )


def summarize_assessment(assessment: Assessment, is_audit: bool) -> ZnnSummary:
    """An audit compares no sentence, so it gets no `warning`."""
    fields = cast(ZnnSummary, dict(assessment.get_summary_fields()))
    if fields.get("not_tracking") and not is_audit:
        fields["warning"] = NOT_TRACKING_SENTENCE
    return fields


class ZnnMetrics:
    """The RunMetrics of a `znn` scenario."""

    def __init__(
        self,
        setup: RunSetup,
        attacks_by_node: Mapping[str, Sequence[ScheduledAttack]],
        twin_names: Collection[str],
        is_audit: bool,
        scenario: ZnnScenario,
    ) -> None:
        self._scenario = scenario
        self._setup = setup
        self._problem = problem = setup.problem
        self._estimates = NodeEstimates(setup, attacks_by_node, twin_names)
        self._steps = StepStatistics()
        self._is_audit = is_audit
        self._assessment = problem.create_assessment(setup.round_count)
        names = ["error", *(["solution_error"] if problem.has_truth else []), *self._assessment.columns]
        self._series = {name: array("d") for name in names}
        weight_columns = [f"weight_{group}" for group in range(1, len(setup.groups) + 1)]
        group_count = 0 if problem.stored_format == 1 else len(setup.groups)
        self._group_columns = [f"group_error_{group}" for group in range(1, group_count + 1)]
        self.columns = ["round", "t", *self._series, *self._estimates.solution_columns, *weight_columns]
        self.columns += self._group_columns
        self._group_errors = array("d")
        self._times, self._solutions, self._weights = array("d"), array("d"), array("d")
        self._tolerances = ErrorTolerances(problem)
        self._magnitudes = array("d", [abs(problem.initial).max()])
        self._X = problem.initial
        self._candidates: Sequence[Candidate] = ()

    def add_round(self, round_result: RoundResult) -> Iterable[Sequence[CsvValue]]:
        problem, round_number, content = self._problem, round_result.record.round, round_result.content
        computation = round_result.next_round.computation
        assert isinstance(computation, ZnnComputation)
        self._X = X = computation.state.X
        self._candidates = computation.candidates
        self._estimates.add_round(round_result, computation)
        self._steps.add_round(round_number, bool(content.weights.any()), computation.step_failure)
        level = computation.divergence_monitor.latest
        self._magnitudes.append(level.magnitude)
        errors = [level.error]
        if problem.has_truth:
            errors.append(problem.compute_solution_error(round_number + 1, X))
        errors += self._assessment.add_solution(round_number + 1, X, level.error)
        for series, error in zip(self._series.values(), errors, strict=True):
            series.append(error)
        t, solution, weights = problem.get_time(round_number), X.ravel().tolist(), content.weights.tolist()
        group_errors = self._compute_group_errors(computation) if self._group_columns else []
        if self._is_audit:
            self._tolerances.add_round(round_number + 1, X, errors[0])
        else:
            self._times.append(t)
            self._solutions.extend(solution)
            self._weights.extend(weights)
            self._group_errors.extend(group_errors)
        return [[round_number, t, *errors, *solution, *weights, *group_errors]]

    def compute_final_rows(
        self, thread_count: int, progress: Callable[[int, int], None] | None = None
    ) -> Iterable[Sequence[CsvValue]]:
        return ()

    def get_tolerance(self, name: str) -> float:
        if name in self._group_columns:
            candidate = self._candidates[self._group_columns.index(name)]
            return self._problem.bound_candidate_rounding(len(self._series["error"]), candidate.X)
        if name == "settling_time":
            return self._bound_settling_time_rounding()
        tolerance = self._assessment.get_tolerance(name)
        return self._tolerances.get_tolerance(name) if tolerance is None else tolerance

    def get_early_termination(self, final_computation: ComputationState) -> EarlyTermination | None:
        assert isinstance(final_computation, ZnnComputation)
        if not (reason := final_computation.termination_reason or self._find_failure(final_computation)):
            return None
        return EarlyTermination(reason, is_input_error=reason == final_computation.find_input_fault())

    def get_summary_fields(self) -> ZnnSummary:
        fields = self._steps.get_summary_fields()
        transient_count = self._scenario.count_transient_rounds(len(self._series["error"]))
        if errors := compute_steady_state_errors(self._series["error"], transient_count):
            fields["mae"], fields["rmse"], fields["max_error"] = errors
        if (settling_time := self._compute_settling_time()) is not None:
            fields["settling_time"] = settling_time
        if errors := compute_steady_state_errors(
            self._series.get("solution_error", array("d")), transient_count
        ):
            fields["solution_mae"], fields["solution_rmse"], fields["solution_max_error"] = errors
        if self._series["error"]:
            fields.update(summarize_assessment(self._assessment, self._is_audit))
        return fields

    def get_node_columns(self, node_name: str) -> Mapping[str, CsvValue]:
        return self._estimates.get_node_columns(node_name)

    def get_arrays(self) -> Mapping[str, NDArray[Any]]:
        solutions = np.frombuffer(self._solutions).reshape(-1, *self._problem.solution_shape)
        return {
            "t": np.frombuffer(self._times),
            **{name: np.frombuffer(series) for name, series in self._series.items()},
            "solution": join_parts(solutions) if self._problem.is_complex else solutions,
            "weights": np.frombuffer(self._weights).reshape(-1, len(self._setup.groups)),
            "group_errors": np.frombuffer(self._group_errors).reshape(-1, len(self._setup.groups)),
        }

    def describe_unchecked(self) -> Sequence[str]:
        return ()

    def _compute_group_errors(self, computation: ZnnComputation) -> list[float]:
        """Return the error that each group's candidate would have had as the solution, or NaN without one."""
        index, compute_error = computation.state.round_number, self._problem.compute_error
        return [
            compute_error(index, candidate.X) if candidate.round_number == index - 1 else math.nan
            for candidate in computation.candidates
        ]

    def _compute_settling_time(self) -> float | None:
        """There is none for a threshold within the rounding error, on which machines could disagree."""
        if self._problem.stored_format == 1 or not self._series["error"]:
            return None
        errors = self._get_errors_from_start()
        threshold = choose_settling_threshold(errors, self._scenario.settling_threshold)
        index = find_settling_index(errors, threshold)
        if index == len(errors) or not threshold > self._problem.bound_candidate_rounding(
            len(errors) - 1, self._X
        ):
            return None
        return float(f"{index * self._problem.period:.14g}")

    def _bound_settling_time_rounding(self) -> float:
        errors = self._get_errors_from_start()
        threshold = choose_settling_threshold(errors, self._scenario.settling_threshold)
        margin = 2 * max(
            self._tolerances.get_tolerance("mae"),
            self._problem.bound_candidate_rounding(0, self._problem.initial),
        )
        latest, earliest = (find_settling_index(errors, threshold + offset) for offset in (-margin, margin))
        return (latest - earliest + 0.5) * self._problem.period if latest > earliest else 0.0

    def _get_errors_from_start(self) -> FloatArray:
        initial_error = self._problem.compute_error(0, self._problem.initial)
        return np.concatenate([[initial_error], self._series["error"]])

    def _find_failure(self, final_computation: ZnnComputation) -> str | None:
        """Return the reason why a run that has all its rounds has failed nevertheless, if it has."""
        if self._problem.stored_format == 1:
            return None
        monitor, groups = final_computation.divergence_monitor, self._setup.groups
        if reason := self._steps.describe_failure():
            return reason
        is_diverging = monitor.is_diverging_at_end(
            np.array(self._magnitudes),
            self._get_errors_from_start(),
            self._assessment.get_zero_error(),
            has_unstable_gains(groups),
        )
        return describe_divergence(monitor, groups) if is_diverging else self._assessment.find_failure()
