"""The state that all nodes share at the start of a round: the bound rules and the last certified record."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import lru_cache, reduce

import numpy as np

from dcm import registry
from dcm.consensus.computation import ValidationStage
from dcm.consensus.quorum import Committee
from dcm.consensus.record import verify_work_request
from dcm.errors import InputError, ProtocolViolation
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import WireStruct, decode, encode, get_packed_size, pack_matrix, unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.aggregation_settings import AggregationSettings
from dcm.znn.bound_model import BoundModel
from dcm.znn.disturbance import MAX_DISTURBANCE
from dcm.znn.norms import compute_score
from dcm.znn.problems.problem import IntegralState, Problem
from dcm.znn.settings import MAX_WORKERS, GroupSettings
from dcm.znn.step_system import ROUNDING_TOLERANCE, StepFailure, StepSystem


class _WorkerState(WireStruct, frozen=True):
    """What the models need of earlier rounds, besides X."""

    integral_states: tuple[tuple[int, bytes, bytes], ...]
    earlier_solutions: tuple[bytes, ...] = ()
    model_states: tuple[tuple[int, bytes], ...] = ()


def _unpack_certified(packed_matrix: bytes) -> FloatArray:
    matrix = unpack_matrix(packed_matrix)
    assert matrix is not None, "the record is certified"
    return matrix


class RunSetup:
    """A scenario's problem, and its rules bound to their parameters."""

    def __init__(
        self,
        problem: Problem,
        groups: Sequence[GroupSettings],
        aggregation: AggregationSettings,
        round_count: int,
    ) -> None:
        self.problem = problem
        self.shape = problem.shape
        self.groups = groups
        self.round_count = round_count
        self.models = [BoundModel(settings, problem) for settings in groups]
        self.earlier_solution_count = max(1, *(model.solution_count for model in self.models)) - 1
        self.max_model_state_size = sum(
            get_packed_size((model.max_state_entries, 1)) for model in self.models if model.has_state
        )
        """For all groups together, because a work request has the size limit of a report."""
        self.result_shapes = [(self.shape[0], self.shape[1] * model.iteration_count) for model in self.models]
        self.has_builtin_screen = registry.screen[aggregation.screen].is_builtin
        has_mark_limit = aggregation.screen == "verify" and problem.stored_format != 1
        self.max_marks = aggregation.max_marks if has_mark_limit else None
        self.aggregation = aggregation
        screen_rule, *weighting_rules = aggregation.get_rules()
        self.screen = aggregation.bind_rule(screen_rule)
        self.weighting = aggregation.bind_rule(weighting_rules[0]) if weighting_rules else None
        has_screen_state = screen_rule.traits.get("state")
        self.max_screen_state_entries = 8 * problem.initial.size + MAX_WORKERS if has_screen_state else 0
        # Cached per instance, so that the nodes that share it decode and verify each record once.
        self.decode_round_state = lru_cache(maxsize=4)(self._decode_round_state)
        self.verify_work_request = lru_cache(maxsize=8)(self._verify_work_request)

    def create_initial_state(self) -> RoundState:
        # In a linear problem the integral starts at E, the residual of the initial X.
        problem = self.problem
        state = IntegralState(
            np.zeros(problem.residual_shape), problem.initial if problem.is_linear else None
        )
        groups = [group for group, model in enumerate(self.models, 1) if model.has_integral]
        return RoundState(self, 0, problem.initial, dict.fromkeys(groups, state))

    def sum_iterations(self, result: FloatArray) -> FloatArray:
        """Return the step that a worker's result stands for. The order of the additions is fixed."""
        return result if result.shape == self.shape else reduce(np.add, result.T)[:, None]

    def find_sample_fault(self, round_number: int) -> str | None:
        """A round needs its own sample, and the next one to compute its error."""
        if round_number == self.round_count:
            return None
        if round_number == 0 and (fault := self.problem.find_fault(0)):
            return fault
        if not self.problem.bound_disturbance(round_number) <= MAX_DISTURBANCE:
            return f"at t = {self.problem.get_time(round_number):.14g}, disturbance is undefined or too large"
        return self.problem.find_fault(round_number + 1)

    def _decode_round_state(self, round_number: int, body: bytes, annex: bytes) -> RoundState:
        """`body` and `annex` are those of the previous round's record."""
        content = RecordBody.decode(body, annex)
        worker_state = decode(content.worker_state, _WorkerState)
        integral_states = {
            group: IntegralState(_unpack_certified(integral), unpack_matrix(candidate, self.shape))
            for group, integral, candidate in worker_state.integral_states
        }
        return RoundState(
            self,
            round_number,
            content.solution.reshape(self.shape),
            integral_states,
            tuple(map(_unpack_certified, worker_state.earlier_solutions)),
            worker_state.model_states,
        )

    def _verify_work_request(self, committee: Committee, round_number: int, payload: bytes) -> RoundState:
        """Return the state that the request's certified record defines, or raise ProtocolViolation."""
        if round_number == 0:
            return self.create_initial_state()
        record, annex = verify_work_request(committee, round_number, payload)
        return self.decode_round_state(round_number, record.body, annex)


class RoundState:
    def __init__(
        self,
        setup: RunSetup,
        round_number: int,
        X: FloatArray,
        integral_states: dict[int, IntegralState],
        earlier_solutions: Sequence[FloatArray] = (),
        model_states: Iterable[tuple[int, bytes]] = (),
    ) -> None:
        self.setup = setup
        self.round_number = round_number
        self.X = X
        self.integral_states = integral_states
        self.solutions = (X, *earlier_solutions)
        """Newest first, as many as the models declare."""
        self._model_states = dict(model_states)
        self._systems: dict[int, StepSystem] = {}

    def bind_problem(self, problem: Problem) -> RoundState:
        """Return this state for another view of the problem's samples."""
        setup = copy(self.setup)
        setup.problem = problem
        return RoundState(
            setup,
            self.round_number,
            self.X,
            self.integral_states,
            self.solutions[1:],
            self._model_states.items(),
        )

    def get_system(self, group: int) -> StepSystem:
        if group not in self._systems:
            model = self.setup.models[group - 1]
            if model.solution_count or model.has_state:
                model = model.bind_memory(self.solutions, self._get_model_state(group))
            self._systems[group] = self.setup.problem.create_system(
                model, self.round_number, self.X, self.integral_states.get(group)
            )
        return self._systems[group]

    def pack_model_state(self, group: int) -> bytes:
        """Return the next state of the group's model for its report, or b"" to keep the current one."""
        model = self.setup.models[group - 1]
        if not model.has_state:
            return b""
        system = self.get_system(group)
        assert system.model_state is not None
        if np.isfinite(state := system.model_state.compute()).all():
            return pack_matrix(state)
        if np.isfinite(system.b).all():
            raise InputError(f"the model {model.name} returned a state that is not finite")
        return b""

    def verify_model_state(self, group: int, packed_state: bytes, stage: ValidationStage) -> None:
        """The state depends on the machine's rounding, so the record takes the reported one."""
        model = self.setup.models[group - 1]
        if packed_state == (packed_expected := self.pack_model_state(group)):
            return
        # The stages after AUDIT decide whether a report proves a fault. A measured bound cannot prove one.
        if stage > ValidationStage.AUDIT and model.has_state and not model.is_arithmetic:
            return
        expected = unpack_matrix(packed_expected)
        if expected is not None and (actual := unpack_matrix(packed_state, expected.shape)) is not None:
            model_state, previous = self.get_system(group).model_state, self._get_model_state(group)
            assert model_state is not None
            magnitude = compute_score(expected) + (0.0 if previous is None else compute_score(previous))
            tolerance = ROUNDING_TOLERANCE * magnitude + model_state.bound_error()
            if abs(actual - expected).max() <= 2**stage * tolerance < math.inf:
                return
        raise ProtocolViolation("state", "the reported state is not that of the group's model")

    def encode_worker_state(
        self, integral_states: Mapping[int, IntegralState], reported_states: Mapping[int, bytes]
    ) -> bytes:
        """Return the `worker_state` of this round's record. A state that is not reported is kept."""
        entries = tuple(
            (group, pack_matrix(integral), b"" if candidate is None else pack_matrix(candidate))
            for group, (integral, candidate) in integral_states.items()
        )
        solutions = tuple(map(pack_matrix, self.solutions[: self.setup.earlier_solution_count]))
        model_states = tuple(sorted({**self._model_states, **reported_states}.items()))
        # Trailing defaults are omitted, as format 1 requires.
        return encode(
            _WorkerState(entries, solutions, model_states) if solutions or model_states else [entries]
        )

    def find_step_failure(self) -> tuple[StepFailure, str] | None:
        """Return the first group's failure and its description, if no group's honest workers have a step."""
        systems = [self.get_system(group) for group in range(1, len(self.setup.models) + 1)]
        failures = [failure for system in systems if (failure := system.find_failure())]
        if len(failures) < len(systems):
            return None
        point = systems[0].get_last_point()
        return failures[0], self.setup.problem.describe_step_failure(self.round_number, failures[0], point)

    def _get_model_state(self, group: int) -> FloatArray | None:
        return unpack_matrix(self._model_states.get(group, b""))
