"""The numba types of the engine's named tuples, and the signatures of its compiled functions."""

from typing import Any, get_type_hints

from numba import boolean, float64, int64, uint32, void
from numba.core import types

from dcm.diffusion.engine.arrays import (
    ErrorAccumulator,
    NodeArrays,
    RoundInputs,
    RuleBinding,
    StageTable,
)
from dcm.diffusion.engine.forgery import AttackedLinks, ForgeryBlock
from dcm.diffusion.engine.trial_inputs import InputBlock
from dcm.diffusion.kernel_types import Inbox, NodeState, Sample
from dcm.numerics.array_types import BoolArray, FloatArray, IndexArray, IntArray

_ELEMENT_TYPES: dict[Any, Any] = {
    FloatArray: float64,
    IntArray: int64,
    BoolArray: boolean,
    IndexArray: uint32,
}
_VALUE_TYPES: dict[Any, Any] = {float: float64, int: int64, bool: boolean}


def _define_tuple(tuple_class: Any, **dimensions: int) -> Any:
    """Translate the field annotations. Arrays are C-contiguous, with one dimension unless specified."""
    field_types = [
        types.Array(_ELEMENT_TYPES[annotation], dimensions.get(name, 1), "C")
        if annotation in _ELEMENT_TYPES
        else _VALUE_TYPES[annotation]
        for name, annotation in get_type_hints(tuple_class).items()
    ]
    create_type: Any = types.NamedTuple
    _VALUE_TYPES[tuple_class] = create_type(field_types, tuple_class)  # for use as a field of a later tuple
    return _VALUE_TYPES[tuple_class]


def _define_rule_signature(*operand_types: Any) -> Any:
    """A user's rule is wrapped in a function of (its positional arguments, `RuleBinding.parameters`)."""
    create_type: Any = types.Tuple
    return float64(create_type(operand_types), float64[::1])


NODE_STATE = _define_tuple(NodeState, memory=2, state=2, scratch=2)
NODE_ARRAYS = _define_tuple(
    NodeArrays,
    offsets=2,
    shared=2,
    estimates=2,
    messages=2,
    memory=3,
    state=2,
    link_counters=2,
    scratch=2,
    inbox_messages=2,
)
ROUND_INPUTS = _define_tuple(RoundInputs, regressors=2, limits=2)
STAGE_TABLE = _define_tuple(StageTable, parameters=2)
_define_tuple(ForgeryBlock, is_active=2, coefficients=3, confidence=2)  # a field of InputBlock
INPUT_BLOCK = _define_tuple(
    InputBlock, regressors=3, measurements=2, noiseless=2, limits=3, lost=2, draws=2, corrupt=2
)
ERROR_ACCUMULATOR = _define_tuple(ErrorAccumulator, truth=2, errors=2, steady_state_sum=2)

STAGE = void(NODE_ARRAYS, ROUND_INPUTS, _define_tuple(RuleBinding))
STAGE_RUNNER = void(NODE_ARRAYS, ROUND_INPUTS, STAGE_TABLE, int64, int64)
ROUND_LOOP = void(NODE_ARRAYS, INPUT_BLOCK, STAGE_TABLE, _define_tuple(AttackedLinks), ERROR_ACCUMULATOR)
SAMPLE_RULE = _define_rule_signature(NODE_STATE, _define_tuple(Sample))
INBOX_RULE = _define_rule_signature(NODE_STATE, _define_tuple(Inbox, messages=2))
NODE_RULE = _define_rule_signature(NODE_STATE)
