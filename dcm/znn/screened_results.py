"""The call of the scenario's screen on a group's results, and the check of a report against its outcome."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dcm.consensus.computation import ValidationStage
from dcm.errors import InputError, ProtocolViolation
from dcm.messages.envelope import SignedMessage
from dcm.messages.serialization import unpack_matrix
from dcm.numerics.array_types import BoolArray, FloatArray
from dcm.znn.mixing import mix_nearest_neighbors
from dcm.znn.norms import compute_score
from dcm.znn.round_state import RoundState, RunSetup
from dcm.znn.rules.output_check import reject_complex_output
from dcm.znn.rules.screening import Screening, ScreeningContext
from dcm.znn.screening_report import ACCEPTED, DROPPED, MARKED, ScreeningReport, is_within_tolerance
from dcm.znn.step_system import NO_STEP, ROUNDING_TOLERANCE

MAX_STEP_ENTRY = 1e150
"""A step with a larger entry is treated as non-finite, because its squared norm could overflow."""


class ScreenedResults(NamedTuple):
    steps: Sequence[FloatArray | None]
    """None for a malformed result."""
    accepted: Sequence[bool]
    marked: Sequence[bool]
    screen_step: FloatArray | None
    """The group's step, if the screen returned one."""
    screen_state: FloatArray | None
    """The screen's next state, if it returned one."""
    pending_mixing: float
    """`aggregation.mixing` if it applies after the screen, to the accepted steps, and otherwise 0."""

    def format_decisions(self) -> str:
        return "".join(
            [
                ACCEPTED if is_accepted else MARKED if is_marked else DROPPED
                for is_accepted, is_marked in zip(self.accepted, self.marked, strict=True)
            ]
        )

    def list_accepted_steps(self, decisions: str) -> list[FloatArray]:
        steps = [
            step
            for step, decision in zip(self.steps, decisions, strict=True)
            if decision == ACCEPTED and step is not None
        ]
        if steps and self.pending_mixing:
            return list(mix_nearest_neighbors(np.array(steps), self.pending_mixing))
        return steps

    def compute_group_step(self, decisions: str) -> FloatArray | None:
        if not (accepted_steps := self.list_accepted_steps(decisions)):
            return None
        if self.screen_step is not None:
            return self.screen_step
        return sum(accepted_steps[1:], accepted_steps[0]) / len(accepted_steps)

    def verify_decisions(self, decisions: str, results: Sequence[SignedMessage]) -> None:
        for index, decision in enumerate(decisions):
            if decision == ACCEPTED and not self.accepted[index]:
                raise ProtocolViolation(
                    "screen",
                    f"the report accepts the step of {results[index].sender}, which fails the screen",
                )
            if decision == MARKED and not self.marked[index]:
                raise ProtocolViolation(
                    "mark", f"the report marks {results[index].sender}, whose step the screen does not mark"
                )

    def verify_outputs(
        self, report: ScreeningReport, previous_state: FloatArray | None, stage: ValidationStage
    ) -> None:
        """Check the report's step and screen state."""
        step, state = self.compute_group_step(report.decisions), self.screen_state
        if step is None:
            if report.step or report.residual or report.shortfall or report.model_state:
                raise ProtocolViolation("step", "the report has a step but no accepted result")
        elif not is_within_tolerance(
            report.step, step, partial(_compute_tolerance, step, previous_state), stage
        ):
            raise ProtocolViolation("step", "the reported step does not follow from the accepted results")
        # The state may be a small difference of the other two.
        compute_tolerance = partial(_compute_tolerance, state, previous_state, step)
        if not is_within_tolerance(report.screen_state, state, compute_tolerance, stage):
            raise ProtocolViolation("screen", "the reported state is not the one that the screen returns")


def _compute_tolerance(*matrices: FloatArray | None) -> float:
    """Return the rounding tolerance for the largest root mean square among `matrices`."""
    return max(
        float(ROUNDING_TOLERANCE * compute_score(matrix) / matrix.size**0.5)
        for matrix in matrices
        if matrix is not None
    )


def decode_result(state: RoundState, group: int, payload: bytes) -> FloatArray | None:
    matrix = unpack_matrix(payload, state.setup.result_shapes[group - 1])
    return matrix if matrix is not None and abs(matrix).max() <= MAX_STEP_ENTRY else None


def screen_results(
    state: RoundState,
    group: int,
    results: Sequence[SignedMessage],
    stage: ValidationStage,
    screen_state: FloatArray | None = None,
) -> ScreenedResults:
    """Mark malformed steps, because one NaN breaks most screens, and pass the others to the screen."""
    setup = state.setup
    payloads, matrices, steps_by_payload = [result.payload for result in results], {}, {}
    for payload in set(payloads):
        if (matrix := decode_result(state, group, payload)) is not None:
            matrices[payload], steps_by_payload[payload] = matrix, setup.sum_iterations(matrix)
    steps = [steps_by_payload[payload] for payload in payloads if payload in matrices]
    screened = ScreenedResults([], [], [], None, None, 0.0)
    if steps:
        valid_results = [result for result in results if result.payload in matrices]
        context = ScreeningContext(
            partial(state.get_system, group),
            stage,
            [matrices[result.payload] for result in valid_results],
            [result.sender for result in valid_results],
            screen_state,
        )
        screened = _mix_and_screen(setup, steps, context)
    if len(steps) == len(payloads):
        return screened
    all_steps, accepted, marked = list(screened.steps), list(screened.accepted), list(screened.marked)
    for index, payload in enumerate(payloads):
        if payload not in matrices:
            all_steps.insert(index, None)
            accepted.insert(index, False)
            marked.insert(index, setup.problem.is_linear or payload != NO_STEP)
    return screened._replace(steps=all_steps, accepted=accepted, marked=marked)


def _mix_and_screen(setup: RunSetup, steps: list[FloatArray], context: ScreeningContext) -> ScreenedResults:
    """Marks always refer to the signed steps: a mixed step has terms that its worker did not send."""
    signed = _call_screen(setup, steps, context)
    if not (fraction := setup.aggregation.mixing):
        return signed
    if setup.aggregation.screen == "verify":  # one wrong neighbor would fail an honest worker's mixed step
        return signed._replace(pending_mixing=fraction)
    mixed = _call_screen(setup, list(mix_nearest_neighbors(np.array(steps), fraction)), context)
    accepted = mixed.accepted
    if context.stage is ValidationStage.SCREEN:  # at a later stage, both decisions may be valid
        accepted = [
            is_accepted and not is_marked
            for is_accepted, is_marked in zip(accepted, signed.marked, strict=True)
        ]
    return mixed._replace(accepted=accepted, marked=signed.marked)


def _call_screen(setup: RunSetup, steps: list[FloatArray], context: ScreeningContext) -> ScreenedResults:
    screening = setup.screen(np.array(steps), context)
    if (
        isinstance(screening, Screening)
        and (accepted := _list_mask(screening.accepted, len(steps)))
        and (marked := _list_mask(screening.marked, len(steps)))
        and (screening.step is None or np.shape(screening.step) == setup.shape)
    ):
        if not setup.has_builtin_screen and setup.problem.stored_format != 1:
            reject_complex_output(f"the screen {setup.aggregation.screen}", screening.step)
        state = None if screening.state is None else _validate_state(setup, screening.state)
        return ScreenedResults(steps, accepted, marked, screening.step, state, 0.0)
    raise InputError(
        "a screen must return dcm.Screening(accepted, marked, step), with one boolean per step "
        f"({len(steps)}) in accepted and marked, and None or a matrix of shape {setup.shape} as step"
    )


def _list_mask(mask: BoolArray | bool, step_count: int) -> list[bool] | None:
    """Return one boolean per step, or None if `mask` has another shape."""
    values = mask if isinstance(mask, bool) else np.asarray(mask, bool).tolist()
    if isinstance(values, bool):
        return [values] * step_count
    return values if np.shape(mask) == (step_count,) else None


def _validate_state(setup: RunSetup, state: object) -> FloatArray:
    name, limit = setup.aggregation.screen, setup.max_screen_state_entries
    if not limit:
        raise InputError(f"the screen {name} returns a state, so it must be registered with state=True")
    if not (
        isinstance(state, np.ndarray)
        and state.dtype.kind in "biuf"
        and state.ndim == 2
        and 0 < state.size <= limit
        and np.isfinite(state).all()
    ):
        raise InputError(
            f"the state of the screen {name} must be a 2-D array of 1 to {limit} finite real numbers"
        )
    return state.astype(np.float64)
