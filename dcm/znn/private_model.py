"""A model that only one worker runs, with the state that a record would otherwise certify."""

import numpy as np

from dcm import registry
from dcm.errors import InputError
from dcm.messages.serialization import pack_matrix, unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.aggregation_settings import TRUST_REGION
from dcm.znn.bound_model import BoundModel
from dcm.znn.problems.problem import IntegralState
from dcm.znn.round_state import RoundState, RunSetup
from dcm.znn.settings import GroupSettings
from dcm.znn.step_system import StepSystem


class PrivateModel:
    """Its state is in memory. A new instance starts from the X of its first round, as a run does."""

    def __init__(self, model: BoundModel) -> None:
        self._model = model
        self._round_number = -1
        self._solutions: tuple[FloatArray, ...] = ()
        self._model_state: FloatArray | None = None
        self._integral: FloatArray | None = None
        self._candidate: FloatArray | None = None

    def create_system(self, state: RoundState) -> StepSystem:
        """Call it once in each round that the worker answers."""
        if state.round_number != self._round_number + 1:  # these refer to the round before
            self._solutions, self._candidate = (), None
        self._round_number = state.round_number
        self._solutions = (state.X, *self._solutions)[: self._model.solution_count]
        model = self._model.bind_memory(self._solutions, self._model_state)
        integral_state = self._update_integral(state) if model.has_integral else None
        system = state.setup.problem.create_system(model, state.round_number, state.X, integral_state)
        if system.model_state is not None:
            self._model_state = unpack_matrix(pack_matrix(system.model_state.compute()))  # a read-only copy
        return system

    def record_candidate(self, candidate: FloatArray) -> None:
        """Set the X + θ whose residual the next round adds to the integral."""
        self._candidate = candidate

    def _update_integral(self, state: RoundState) -> IntegralState:
        if self._integral is None:
            self._integral, self._candidate = np.zeros(state.X.shape), state.X
        if self._candidate is not None:
            self._integral = self._integral + state.setup.problem.evaluate(
                state.round_number, self._candidate
            )
        self._candidate = None
        return IntegralState(self._integral, None)


def validate_private_model(setup: RunSetup, model_name: str) -> None:
    """Raise InputError unless a worker may run this model, with its default parameters."""
    if not setup.aggregation.has_private_models:
        raise InputError(
            f'a private model needs aggregation.screen = "{TRUST_REGION}": '
            f"{setup.aggregation.screen} expects the steps of the group's model"
        )
    fields = registry.model[model_name].parameter_schema.model_fields
    if required_names := [name for name, field in fields.items() if field.is_required()]:
        raise InputError(
            f"the private model {model_name} needs a default for its parameter {required_names[0]}"
        )


def create_private_model(setup: RunSetup, group: int, model_name: str | None) -> PrivateModel | None:
    """Return None if the worker can use the system of `RoundState`, which a simulator shares."""
    if model_name is not None:
        return PrivateModel(BoundModel(GroupSettings(model=model_name), setup.problem))
    model = setup.models[group - 1]
    is_stateful = model.has_integral or model.has_state
    return PrivateModel(model) if setup.aggregation.has_private_models and is_stateful else None
