"""The RunMetrics of a stream. The row of a round follows when the next sample has given its errors."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from dcm.consensus.computation import ComputationState
from dcm.consensus.round import RoundResult
from dcm.messages.serialization import encode_floats
from dcm.numerics.array_types import FloatArray
from dcm.storage.formatting import CsvValue
from dcm.workload.protocols import EarlyTermination
from dcm.workload.streams import StreamResult
from dcm.znn.divergence import describe_divergence
from dcm.znn.metrics import compute_steady_state_errors, summarize_assessment
from dcm.znn.node_estimates import NodeEstimates
from dcm.znn.problems.assessment import Assessment, count_transient_rounds
from dcm.znn.problems.streamed.sample_times import measure_interval
from dcm.znn.scenario import ZnnScenario
from dcm.znn.settling import choose_settling_threshold, find_settling_index
from dcm.znn.stability import has_unstable_gains
from dcm.znn.step_statistics import StepStatistics
from dcm.znn.streams.computation import StreamState
from dcm.znn.streams.row_log import RowLog
from dcm.znn.streams.sample_log import SampleLog
from dcm.znn.streams.worker import StreamSetup
from dcm.znn.summary import ZnnSummary
from dcm.znn.tolerances import ErrorTolerances

_MAX_INTERVAL_WITHOUT_GAP = 1.5
"""In periods."""
_MAX_ON_TIME_DEVIATION = 0.01
"""In periods. A sample this close to the time that the last solution predicts tests that prediction."""
_TIME_MARGIN = 1e-3
"""In periods. A sample this close to `steady_state_start` belongs to the steady state."""


class StreamMetrics:
    """Its memory is constant until the summary. The records certify `error`, so it has no tolerance."""

    def __init__(
        self, setup: StreamSetup, estimates: NodeEstimates, scenario: ZnnScenario, is_audit: bool
    ) -> None:
        self._scenario, self._estimates, self._is_audit = scenario, estimates, is_audit
        self._state = self._tested_state = StreamState.create_initial(setup)
        """The states after the last round, and after the round of the last row."""
        groups = range(1, len(setup.groups) + 1)
        self._error_columns = ["error", *setup.problem.assessment_columns]
        self._group_columns = [f"group_error_{group}" for group in groups]
        self.columns = ["round", "t", *self._error_columns, *estimates.solution_columns]
        self.columns += [*(f"weight_{group}" for group in groups), *self._group_columns]
        self._steps = StepStatistics()
        self._counts: Counter[str] = Counter()
        self._samples, self._rows = SampleLog(setup.problem), RowLog(len(self.columns))
        self._assessment = Assessment()
        self._tolerances: ErrorTolerances | None = None
        self._pending_result: StreamResult | None = None

    def add_round(self, round_result: RoundResult) -> Iterable[Sequence[CsvValue]]:
        state, previous_state = round_result.next_round.computation, self._state
        assert isinstance(state, StreamState)
        self._state, self._tested_state = state, previous_state
        result = StreamResult.from_body(round_result.record.round, b"", round_result.content)
        is_usable = result.t is not None
        self._estimates.add_round(round_result, state.computation)
        step_failure = state.computation.step_failure if is_usable else None
        self._steps.add_round(result.round, bool(result.weights.any()), step_failure)
        errors: Sequence[float] = ()
        if is_usable:
            errors = self._add_sample(result)
        else:
            self._counts["unusable_samples"] += 1
        rows = self._complete_row(errors)
        self._pending_result = result
        return rows

    def compute_final_rows(
        self, thread_count: int, progress: Callable[[int, int], None] | None = None
    ) -> Iterable[Sequence[CsvValue]]:
        return self._complete_row(())

    def get_tolerance(self, name: str) -> float:
        if name in self._group_columns and len(self._samples) > 1:
            X = self._tested_state.computation.candidates[self._group_columns.index(name)].X
            return self._state.problem.bound_candidate_rounding(len(self._samples) - 1, X)
        if (tolerance := self._assessment.get_tolerance(name)) is not None:
            return tolerance
        if not (name.endswith("grasp_error") and self._tolerances):
            return 0.0
        return self._tolerances.get_tolerance("error" if name == "grasp_error" else name)

    def get_early_termination(self, final_computation: ComputationState) -> EarlyTermination | None:
        state = self._state
        if reason := state.termination_reason:
            return EarlyTermination(reason, is_input_error=reason == state.computation.find_input_fault())
        if not state.round_number:
            return None
        unusable_count = self._counts["unusable_samples"]
        cause = f"{unusable_count:,} of the signed samples were unusable" if unusable_count else None
        reason = self._steps.describe_failure(cause) or self._find_late_divergence()
        return EarlyTermination(reason, is_input_error=False) if reason else None

    def get_summary_fields(self) -> ZnnSummary:
        fields = self._steps.get_summary_fields()
        fields.update(
            cast(ZnnSummary, {name: count for name, count in sorted(self._counts.items()) if count})
        )
        if len(self._samples) < 2:
            return fields
        errors, _, times = self._samples.read_series()
        transient_count = self._count_transient_samples(times)
        if steady_errors := compute_steady_state_errors(errors[1:], transient_count):
            fields["mae"], fields["rmse"], fields["max_error"] = steady_errors
            fields.update(self._summarize_timing(errors[1 + transient_count :], times[transient_count:]))
        threshold = choose_settling_threshold(errors, self._scenario.settling_threshold)
        if (index := find_settling_index(errors, threshold)) < len(errors):
            fields["settling_time"] = float(f"{times[index] - times[0]:.14g}")
        fields.update(summarize_assessment(self._assessment, self._is_audit))
        return fields

    def get_node_columns(self, node_name: str) -> Mapping[str, CsvValue]:
        return self._estimates.get_node_columns(node_name)

    def get_arrays(self) -> Mapping[str, FloatArray]:
        rows, problem, group_count = self._rows.map_rows(), self._state.problem, len(self._group_columns)
        solutions = rows[:, 2 + len(self._error_columns) : -2 * group_count]
        return {
            **{name: rows[:, index] for index, name in enumerate(["t", *self._error_columns], 1)},
            "solution": solutions.reshape(-1, *problem.solution_shape),
            "weights": rows[:, -2 * group_count : -group_count],
            "group_errors": rows[:, -group_count:],
        }

    def describe_unchecked(self) -> Sequence[str]:
        return ("That the source's samples are true, complete and timely.",)

    def _add_sample(self, result: StreamResult) -> Sequence[float]:
        """Log the last round's sample, and return the errors of the solution before it."""
        state, previous_state = self._state, self._tested_state
        index, X, history = len(self._samples), previous_state.computation.state.X, state.history
        error = state.certified_error
        self._samples.add_sample(history.payloads[0], result.round - 1, X, error)
        if not index or history.anchor != previous_state.history.anchor:
            problem = self._samples.create_problem(history.anchor)
            self._assessment = problem.create_log_assessment(self._samples)
            self._tolerances = (
                ErrorTolerances(problem) if self._is_audit and problem.assessment_columns else None
            )
        if not index:
            return ()
        t, previous_t = map(state.problem.layout.unpack_time, history.payloads[:2])
        self._counts["sample_gaps"] += (
            measure_interval(t, previous_t, state.problem.period) > _MAX_INTERVAL_WITHOUT_GAP
        )
        self._counts["singular_crossings"] += state.problem.has_singular_crossing(index)
        if self._tolerances:
            self._tolerances.add_round(index, X, error)
        return [error, *self._assessment.add_solution(index, X, error)]

    def _complete_row(self, errors: Sequence[float]) -> Sequence[Sequence[CsvValue]]:
        """Return the pending round's row, if any. Without `errors`, no sample has tested its solution."""
        result, self._pending_result = self._pending_result, None
        if result is None:
            return ()
        index, compute_error = len(self._samples) - 1, self._state.problem.compute_error
        group_errors = [
            compute_error(index, candidate.X)
            if errors and result.t is not None and candidate.round_number == index - 1
            else math.nan
            for candidate in self._tested_state.computation.candidates
        ]
        row = [
            result.round,
            math.nan if result.t is None else result.t,
            *(errors or [math.nan] * len(self._error_columns)),
            *result.solution.ravel().tolist(),
            *result.weights.tolist(),
            *group_errors,
        ]
        if not self._is_audit:
            self._rows.append_row(encode_floats(np.array(row)))
        return [row]

    def _summarize_timing(self, errors: FloatArray, times: FloatArray) -> ZnnSummary:
        """`errors[i]` is that of the solution from `times[i]`, on the sample at `times[i + 1]`."""
        is_on_time = abs(np.diff(times) / self._scenario.period - 1) <= _MAX_ON_TIME_DEVIATION
        fields: ZnnSummary = {}
        if not is_on_time.all():
            fields["mistimed_samples"] = int((~is_on_time).sum())
            if on_time_errors := compute_steady_state_errors(errors[is_on_time], 0):
                fields["on_time_mae"] = on_time_errors[0]
        return fields

    def _count_transient_samples(self, times: FloatArray) -> int:
        if (start := self._scenario.steady_state_start) is None:
            return count_transient_rounds(len(times) - 1)
        return int(np.searchsorted(times - times[0], start - _TIME_MARGIN * self._scenario.period))

    def _find_late_divergence(self) -> str | None:
        monitor, groups = self._state.monitor, self._scenario.groups
        if monitor is None or len(self._samples) < 2:
            return None
        errors, magnitudes, _ = self._samples.read_series()
        zero_error = self._assessment.get_zero_error()
        is_diverging = monitor.is_diverging_at_end(magnitudes, errors, zero_error, has_unstable_gains(groups))
        return describe_divergence(monitor, groups) if is_diverging else None
