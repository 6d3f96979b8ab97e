"""The aggregators' computation in a round: a group's findings, their verification, and the record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np

from dcm.consensus.computation import ComputationResult, GroupResults, ValidationStage
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import SignedMessage
from dcm.messages.record_body import COMPLEX_MARKER, RecordBody
from dcm.messages.serialization import decode, encode, get_packed_size, pack_matrix, unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn import format_1
from dcm.znn.aggregation_settings import TRUST_REGION
from dcm.znn.blending import Blender, Candidate
from dcm.znn.divergence import DivergenceMonitor, describe_divergence
from dcm.znn.problems.linear.problem import LinearProblem
from dcm.znn.round_state import RoundState, RunSetup
from dcm.znn.screened_results import ScreenedResults, decode_result, screen_results
from dcm.znn.screening_report import (
    ACCEPTED,
    DROPPED,
    MARKED,
    ScreeningReport,
    is_within_tolerance,
    pack_optional_matrix,
)
from dcm.znn.settings import MAX_WORKERS
from dcm.znn.silencing import MarkHistory, update_mark_histories
from dcm.znn.stability import describe_excessive_gain
from dcm.znn.step_system import StepFailure
from dcm.znn.trust_region.aggregation import advance_history, stack_candidates
from dcm.znn.trust_region.findings import TrustRegion
from dcm.znn.trust_region.history import RegionHistory


@dataclass(frozen=True)
class ZnnComputation:
    """The Computation of a `znn` scenario: the aggregators' state at the start of a round."""

    state: RoundState
    candidates: Sequence[Candidate]
    divergence_monitor: DivergenceMonitor
    mark_histories: Mapping[str, MarkHistory] = field(default_factory=dict)
    step_failure: tuple[StepFailure, str] | None = None
    """Why the previous round had no step, if the problem is the cause."""
    screen_states: Mapping[int, FloatArray] = field(default_factory=dict)
    """By group, as the latest record with one certified it."""
    region_history: RegionHistory | None = None
    """Set under the screen `trust-region`."""

    @classmethod
    def create_initial(cls, setup: RunSetup, monitor: DivergenceMonitor | None = None) -> Self:
        candidates = [Candidate(setup.problem.initial, -1)] * len(setup.groups)
        monitor = monitor or DivergenceMonitor.create_initial(setup.problem)
        history = RegionHistory() if setup.aggregation.screen == TRUST_REGION else None
        return cls(setup.create_initial_state(), candidates, monitor, region_history=history)

    @cached_property
    def max_result_size(self) -> int:
        # The margin retains a step with a moderately wrong shape, as the evidence for its mark.
        return 2 * get_packed_size(max(self.state.setup.result_shapes)) + 256

    @property
    def max_findings_size(self) -> int:
        setup, problem = self.state.setup, self.state.setup.problem
        residuals_size = 0 if problem.is_linear else 2 * get_packed_size(problem.residual_shape)
        screen_size = 8 * setup.max_screen_state_entries
        if self.region_history:  # MessagePack takes 9 bytes for each residual norm and projection factor
            unscored_count = sum(len(workers) for workers, _ in self.region_history.unscored.values())
            screen_size = 9 * (unscored_count + 2 * MAX_WORKERS)
        states_size = screen_size + setup.max_model_state_size
        return self.max_result_size + residuals_size + states_size + 2 * MAX_WORKERS

    @cached_property
    def termination_reason(self) -> str | None:
        """The reason why the run terminates early at this round, if it does."""
        return self._find_divergence() or self.find_input_fault()

    def find_input_fault(self) -> str | None:
        """Return the reason why the problem cannot be solved from this round on, if there is one."""
        state, setup = self.state, self.state.setup
        if self.step_failure and self.step_failure[0] is StepFailure.UNDEFINED:
            return self.step_failure[1]
        if fault := setup.problem.find_solution_fault(state.round_number, state.X):
            advice = state.round_number and describe_excessive_gain(setup.groups, setup.problem.period)
            return f"{fault}; {advice}" if advice else fault
        return setup.find_sample_fault(state.round_number)

    @cached_property
    def is_finished(self) -> bool:
        return self.state.round_number == self.state.setup.round_count or self.termination_reason is not None

    def compute_findings(self, group: int, results: Sequence[SignedMessage]) -> bytes:
        screened = self._screen_results(group, results, ValidationStage.SCREEN)
        decisions, screen_state = screened.format_decisions(), pack_optional_matrix(screened.screen_state)
        if region := self._trust_region:
            findings = region.compute_findings(stack_candidates(self.state, screened, decisions))
            return encode(ScreeningReport(decisions, region=findings))
        if (step := screened.compute_group_step(decisions)) is None:
            return encode(ScreeningReport(decisions, screen_state=screen_state))
        residual = pack_optional_matrix(self._compute_residual(group))
        shortfall = pack_optional_matrix(self._compute_shortfall(group, step))
        model_state = self.state.pack_model_state(group)
        return encode(
            ScreeningReport(decisions, pack_matrix(step), residual, shortfall, model_state, screen_state)
        )

    def verify_findings(self, group_results: GroupResults, stage: ValidationStage) -> None:
        group, results = group_results.group, group_results.results
        report = decode(group_results.findings, ScreeningReport)
        if len(report.decisions) != len(results) or report.decisions.strip(ACCEPTED + MARKED + DROPPED):
            raise ProtocolViolation(
                "format", f"the report must have one valid decision for each of its {len(results)} results"
            )
        if region := self._trust_region:
            screened = self._screen_results(group, results, stage)
            screened.verify_decisions(report.decisions, results)
            if report.region is None or report != ScreeningReport(report.decisions, region=report.region):
                raise ProtocolViolation("format", "the report must have the trust region's findings only")
            candidates = stack_candidates(self.state, screened, report.decisions)
            region.verify_findings(report.region, candidates, stage)
            return
        if report.region is not None:
            raise ProtocolViolation("format", "the report has findings of the screen trust-region")
        # The stages after AUDIT decide whether a report proves a fault. A plug-in has no margin for that.
        if stage <= ValidationStage.AUDIT or self.state.setup.has_builtin_screen:
            screened = self._screen_results(group, results, stage)
            screened.verify_decisions(report.decisions, results)
            screened.verify_outputs(report, self.screen_states.get(group), stage)
        if (step := unpack_matrix(report.step, self.state.setup.shape)) is None:
            return
        self.state.verify_model_state(group, report.model_state, stage)
        residual = self._compute_residual(group)
        if not is_within_tolerance(
            report.residual, residual, partial(self._compute_residual_tolerance, group), stage
        ):
            raise ProtocolViolation(
                "residual", "the reported residual is not that of the group's last candidate"
            )
        shortfall = self._compute_shortfall(group, step)
        if not is_within_tolerance(
            report.shortfall,
            shortfall,
            lambda: self.state.get_system(group).bound_shortfall_rounding(step),
            stage,
        ):
            raise ProtocolViolation("residual", "the reported shortfall is not that of the group's step")

    def aggregate_groups(self, groups: Sequence[GroupResults]) -> ComputationResult:
        state, setup = self.state, self.state.setup
        reports = [decode(group_results.findings, ScreeningReport) for group_results in groups]
        histories, marked, silenced = update_mark_histories(
            self.mark_histories, groups, reports, setup.max_marks
        )
        blender = Blender(state, self.candidates)
        if self.region_history is None:
            blend = blender.blend_groups(groups, reports)
        else:
            blend = blender.blend_in_region(advance_history(self.region_history, state, groups, reports))
        solution = blend.X.reshape(setup.problem.solution_shape)
        model_states, screen_states = {}, dict(self.screen_states)
        for (group, _, _), report in zip(groups, reports, strict=True):
            if report.model_state:
                model_states[group] = report.model_state
            if (screen_state := unpack_matrix(report.screen_state)) is not None:
                screen_states[group] = screen_state
        worker_state = state.encode_worker_state(blend.integral_states, model_states)
        content = RecordBody(solution, np.array(blend.weights), np.array(blend.scores), marked, worker_state)
        if setup.problem.is_complex:
            content = content._replace(extra_data=COMPLEX_MARKER)
        body, annex = content.encode()
        next_state = setup.decode_round_state(state.round_number + 1, body, annex)
        next_computation = ZnnComputation(
            next_state,
            blend.candidates,
            self.divergence_monitor.add_solution(next_state.X),
            histories,
            None if setup.problem.is_linear or any(blend.weights) else state.find_step_failure(),
            screen_states,
            blend.region_history,
        )
        return ComputationResult(content, body, annex, silenced, next_computation)

    def describe_step_error(self, group: int, result: SignedMessage) -> str:
        """Describe how far one result is from solving its group's system."""
        if (matrix := decode_result(self.state, group, result.payload)) is None:
            return "its step is not a finite matrix of the right shape"
        if self.region_history is not None:
            return "its step is well-formed"
        for system, step in self.state.get_system(group).iterate_systems(matrix):
            residual_norm, bound = system.misses(step[None])[0], system.compute_acceptance_bound(step)
            if not residual_norm <= bound:
                break
        return f"its step misses its model's equation by {residual_norm:.3g}, where {bound:.3g} is allowed"

    def _screen_results(
        self, group: int, results: Sequence[SignedMessage], stage: ValidationStage
    ) -> ScreenedResults:
        return screen_results(self.state, group, results, stage, self.screen_states.get(group))

    @cached_property
    def _trust_region(self) -> TrustRegion | None:
        if self.region_history is None:
            return None
        setup = self.state.setup
        assert isinstance(setup.problem, LinearProblem)
        radius = dict(setup.aggregation)["radius"]
        return TrustRegion(setup.problem.equation, self.state.round_number, self.region_history, radius)

    def _find_divergence(self) -> str | None:
        state, monitor = self.state, self.divergence_monitor
        if state.setup.problem.stored_format == 1:
            return format_1.find_divergence(state.round_number, state.X)
        return describe_divergence(monitor, state.setup.groups) if monitor.has_diverged else None

    def _compute_residual(self, group: int) -> FloatArray | None:
        """Return F at the group's latest candidate and the sample that followed it, if F is defined there."""
        candidate, problem = self.candidates[group - 1], self.state.setup.problem
        F = problem.evaluate(candidate.round_number + 1, candidate.X)
        return F if problem.is_linear or np.isfinite(F).all() else None

    def _compute_residual_tolerance(self, group: int) -> float:
        candidate = self.candidates[group - 1]
        return self.state.setup.problem.bound_residual_rounding(candidate.round_number + 1, candidate.X)

    def _compute_shortfall(self, group: int, step: FloatArray) -> FloatArray | None:
        """Return J θ − r if the group has anti-windup."""
        if self.state.setup.problem.is_linear or group not in self.state.integral_states:
            return None
        shortfall = self.state.get_system(group).compute_shortfall(step)
        return shortfall if np.isfinite(shortfall).all() else None
