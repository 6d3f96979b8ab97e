"""The aggregators' computation of a stream: ZnnComputation, on one window after another.

ZnnComputation sees only the usable samples. Round k's error needs sample k + 1, so the divergence monitor
is one sample behind. That error depends on rounding, so each report states it, and the record has the median.
"""

import math
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, override

import numpy as np

from dcm.consensus.computation import ComputationResult, GroupResults, ValidationStage
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import SignedMessage
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import decode, encode
from dcm.numerics.array_types import FloatArray
from dcm.workload.streams import RECORD_DATA
from dcm.znn.computation import ZnnComputation
from dcm.znn.divergence import MAX_SOLUTION_ENTRY, DivergenceMonitor, Level, describe_divergence
from dcm.znn.problems.streamed.window import StreamProblem
from dcm.znn.screening_report import DROPPED, ScreeningReport
from dcm.znn.step_system import StepFailure
from dcm.znn.streams.history import SampleHistory
from dcm.znn.streams.worker import BoundState, StreamSetup

_PACKED_FLOAT_SIZE = 9


def _replace_error(findings: bytes, error: float | None) -> bytes:
    return encode(replace(decode(findings, ScreeningReport), previous_error=error))


def _read_error(group_results: GroupResults) -> float:
    error = decode(group_results.findings, ScreeningReport).previous_error
    return math.nan if error is None else error


class _IdleMonitor(DivergenceMonitor):
    """Stands in for the monitor of ZnnComputation, which would read the next sample."""

    @override
    def add_solution(self, X: FloatArray) -> DivergenceMonitor:
        return self


@dataclass(frozen=True)
class StreamState:
    """The StreamComputation of a `znn` scenario."""

    setup: StreamSetup
    computation: ZnnComputation
    problem: StreamProblem
    """That of the last usable sample, if there is one."""
    round_number: int = 0
    history: SampleHistory = field(default_factory=SampleHistory)
    candidate_payloads: Mapping[int, bytes] = field(default_factory=dict)
    """By index, the samples that followed the groups' candidates, which may be older than `history`."""
    monitor: DivergenceMonitor | None = None
    certified_error: float = math.nan
    """That of the X before the last usable sample, on that sample."""

    @classmethod
    def create_initial(cls, setup: StreamSetup) -> Self:
        level = Level(0.0, 0.0)
        computation = ZnnComputation.create_initial(
            setup, _IdleMonitor(setup.problem, 0, level, level, level)
        )
        return cls(setup, computation, setup.problem)

    @property
    def solution(self) -> FloatArray:
        return self.computation.state.X.reshape(self.problem.solution_shape)

    @property
    def max_result_size(self) -> int:
        return self.computation.max_result_size

    @property
    def max_findings_size(self) -> int:
        return _PACKED_FLOAT_SIZE + self.computation.max_findings_size

    @cached_property
    def termination_reason(self) -> str | None:
        if (monitor := self.monitor) is None:
            return None
        if monitor.has_diverged:
            return describe_divergence(monitor, self.setup.groups)
        if not (magnitude := abs(self.solution).max()) <= MAX_SOLUTION_ENTRY:
            return (
                f"the solution diverged, to a magnitude of {magnitude:.3g} in round {self.round_number - 1}"
            )
        failure, description = self.computation.step_failure or (None, None)
        return description if failure is StepFailure.UNDEFINED else None

    @cached_property
    def is_finished(self) -> bool:
        return self.round_number == self.setup.round_count or self.termination_reason is not None

    def bind_sample(self, data: bytes) -> _RoundWithSample | _RoundWithoutStep:
        history = self.history
        first_index = history.sample_count - len(history.payloads)
        earlier_payloads = tuple(item for item in self.candidate_payloads.items() if item[0] < first_index)
        bound_state = self.setup.bind_sample(self.computation.state, history, data, earlier_payloads)
        return _RoundWithSample(self, data, bound_state) if bound_state else _RoundWithoutStep(self)


class _BoundRound:
    def __init__(self, state: StreamState) -> None:
        self._state = state
        self.max_result_size, self.max_findings_size = state.max_result_size, state.max_findings_size
        self.is_finished = state.is_finished


class _RoundWithoutStep(_BoundRound):
    """The round of an unusable sample. It drops every result, and changes no state."""

    def compute_findings(self, group: int, results: Sequence[SignedMessage]) -> bytes:
        return encode(ScreeningReport(DROPPED * len(results)))

    def verify_findings(self, group_results: GroupResults, stage: ValidationStage) -> None:
        if group_results.findings != self.compute_findings(group_results.group, group_results.results):
            raise ProtocolViolation("sample", "the sample is unusable, so the report must drop every result")

    def aggregate_groups(self, groups: Sequence[GroupResults]) -> ComputationResult:
        state, weights = self._state, np.zeros(len(self._state.setup.groups))
        content = RecordBody(state.solution, weights, weights + np.nan, (), encode(state.history))
        return ComputationResult(
            content, *content.encode(), (), replace(state, round_number=state.round_number + 1)
        )


class _RoundWithSample(_BoundRound):
    def __init__(self, state: StreamState, payload: bytes, bound_state: BoundState) -> None:
        super().__init__(state)
        self._payload, self._window = payload, bound_state.window
        self._problem = problem = bound_state.problem
        problem.continue_from(state.problem)
        computation = state.computation
        if self._window.anchor != state.history.anchor and computation.region_history:
            # The preconditioner changes the norms in which the trust region has measured its errors.
            computation = replace(
                computation, region_history=replace(computation.region_history, reference_errors=())
            )
        self._computation = replace(computation, state=bound_state.state)
        if state.monitor is None:
            self._monitor = DivergenceMonitor.create_initial(problem)
        else:
            self._monitor = replace(state.monitor, problem=problem).add_solution(computation.state.X)

    def compute_findings(self, group: int, results: Sequence[SignedMessage]) -> bytes:
        return _replace_error(self._computation.compute_findings(group, results), self._monitor.latest.error)

    def verify_findings(self, group_results: GroupResults, stage: ValidationStage) -> None:
        if not self._is_valid_error(_read_error(group_results), stage):
            raise ProtocolViolation("residual", "the reported error is not that of the last solution")
        findings = _replace_error(group_results.findings, None)
        self._computation.verify_findings(group_results._replace(findings=findings), stage)

    def aggregate_groups(self, groups: Sequence[GroupResults]) -> ComputationResult:
        state = self._state
        content, _, _, silenced, computation = self._computation.aggregate_groups(groups)
        assert isinstance(computation, ZnnComputation)
        history = state.history.add_sample(self._payload, self._window.anchor, content.worker_state)
        error = sorted(map(_read_error, groups))[len(groups) // 2]
        previous_error = error if state.history.sample_count else math.nan
        t = self._problem.layout.unpack_time(self._payload)
        content = content._replace(
            worker_state=encode(history), extra_data=RECORD_DATA.pack(t, previous_error)
        )
        indices = {candidate.round_number + 1 for candidate in computation.candidates}
        next_state = StreamState(
            state.setup,
            computation,
            self._problem,
            state.round_number + 1,
            history,
            {index: self._window.get_payload(index) for index in indices if index < history.sample_count},
            self._monitor,
            error,
        )
        return ComputationResult(content, *content.encode(), silenced, next_state)

    def _is_valid_error(self, error: float, stage: ValidationStage) -> bool:
        problem, expected = self._problem, self._monitor.latest.error
        if error == expected:
            return True
        if not 0 <= error < math.inf:
            return False
        X = problem.condense_solution(self._computation.state.X)
        tolerance, _ = problem.bound_error_rounding(self._monitor.index, X, expected)
        return bool(abs(error - expected) <= 2**stage * tolerance)
