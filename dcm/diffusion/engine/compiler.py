"""Compiles the rules of an experiment into the stages of a round.

A built-in rule is inlined into its stage, which is cached on disk. A user's rule is compiled on its own, once
per `Experiment` object, and is called by address from a stage that does not depend on it and stays cached.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple, get_type_hints
from weakref import WeakKeyDictionary

import numpy as np
from numba.core.errors import NumbaError

from dcm.diffusion.engine import numba_types, round_loop, stages
from dcm.diffusion.engine.arrays import NodeArrays, RoundInputs, StageTable
from dcm.diffusion.engine.background import InterruptibleFunction
from dcm.diffusion.engine.native_calls import get_address, read_arguments
from dcm.diffusion.engine.stages import Lengths, Prototype, RuleFunction, Stage
from dcm.diffusion.experiment import Experiment
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.numerics.cache_key import is_builtin
from dcm.numerics.jit import compile_signature, get_entry_point

# With reference counting (`_nrt`), a caller would release arrays that built-in functions return uncounted.
_ENTRY_OPTIONS = {"_nrt": False}
# The wrapper that unpacks Python arguments would add 0.4 s to the compilation of each stage.
_CALLEE_OPTIONS = _ENTRY_OPTIONS | {"no_cpython_wrapper": True}


class _StageKind(NamedTuple):
    name: str
    build_stage: Callable[[RuleFunction | None, Prototype, Lengths], Stage]
    rule_signature: Any


_BEFORE = _StageKind("before", stages.build_before_stage, numba_types.SAMPLE_RULE)
_ADAPT = _StageKind("adapt", stages.build_adapt_stage, numba_types.SAMPLE_RULE)
_COMBINE = _StageKind("combine", stages.build_combine_stage, numba_types.INBOX_RULE)
_SETTLE = _StageKind("settle", stages.build_settle_stage, numba_types.NODE_RULE)


class _CompiledStage(NamedTuple):
    dispatcher: Any
    user_rule: Any  # its dispatcher, or None
    parameters: list[float]


class CompiledRound:
    """The stages of one experiment. It keeps the code at the addresses in `table` alive."""

    def __init__(self, experiment: Experiment) -> None:
        optional_rules = {
            _BEFORE: experiment.combine_traits.get("before"),
            _ADAPT: experiment.adapt_rule.function,
            _COMBINE: experiment.combine_rule.function,
            _SETTLE: experiment.adapt_traits.get("settle"),
        }
        rules = {kind: rule for kind, rule in optional_rules.items() if rule}
        self._lengths: Lengths = (experiment.source.inputs, *experiment.lengths)
        if experiment.adapt_traits.get("any_length"):
            self._lengths = stages.ANY_LENGTHS
        self._stages = [
            _compile_stage(kind, rule, experiment.arguments, self._lengths) for kind, rule in rules.items()
        ]
        parameters = np.zeros((len(self._stages), max(len(stage.parameters) for stage in self._stages)))
        for row, stage in zip(parameters, self._stages, strict=True):
            row[: len(stage.parameters)] = stage.parameters
        self.table = StageTable(
            np.array([get_address(stage.dispatcher) for stage in self._stages], np.int64),
            np.array(
                [get_address(stage.user_rule) if stage.user_rule else 0 for stage in self._stages], np.int64
            ),
            parameters,
            send_index=list(rules).index(_COMBINE),
        )

    def compile_round_loop(self) -> round_loop.RoundLoop:
        return _compile_round_loop(self._lengths)

    def compute_messages(self, arrays: NodeArrays, inputs: RoundInputs) -> None:
        self._stage_runners[0](arrays, inputs, self.table, 0, self.table.send_index)

    def combine_messages(self, arrays: NodeArrays, inputs: RoundInputs) -> None:
        self._stage_runners[1](arrays, inputs, self.table, self.table.send_index, len(self._stages))

    @cached_property
    def _stage_runners(self) -> list[InterruptibleFunction]:
        """One for each half of a round, because their durations differ."""
        return [InterruptibleFunction(_compile_stage_runner()) for _ in range(2)]


_compiled_rounds: WeakKeyDictionary[Experiment, CompiledRound] = WeakKeyDictionary()


def compile_round(experiment: Experiment) -> CompiledRound:
    """Compile once per `Experiment` object. A run uses a new one, and so sees the current user code."""
    if experiment not in _compiled_rounds:
        _compiled_rounds[experiment] = CompiledRound(experiment)
    return _compiled_rounds[experiment]


@cache
def _compile_round_loop(lengths: Lengths) -> round_loop.RoundLoop:
    function = round_loop.build_round_loop(lengths)
    dispatcher = compile_signature(function, numba_types.ROUND_LOOP, "the round loop", **_ENTRY_OPTIONS)
    entry_point: round_loop.RoundLoop = get_entry_point(dispatcher)
    return entry_point


@cache
def _compile_stage_runner() -> Any:
    return get_entry_point(
        compile_signature(
            round_loop.run_stages, numba_types.STAGE_RUNNER, "the signed node", **_ENTRY_OPTIONS
        )
    )


def _compile_stage(
    kind: _StageKind, rule: RuleFunction, arguments: Mapping[str, Any], lengths: Lengths
) -> _CompiledStage:
    prototype, parameters = _encode_arguments(rule, arguments)
    description = f"the rule {rule.__name__.strip('_')}"
    try:
        if is_builtin(rule):
            user_rule, stage = None, kind.build_stage(rule, prototype, lengths)
        else:
            adapter = _build_adapter(rule, prototype, returns_value=kind is _BEFORE)
            user_rule = compile_signature(adapter, kind.rule_signature, description, **_CALLEE_OPTIONS)
            stage, description = kind.build_stage(None, (), lengths), f"the {kind.name} stage"
        dispatcher = compile_signature(stage, numba_types.STAGE, description, **_CALLEE_OPTIONS)
    except NumbaError as error:
        raise InputError(f"numba can't compile the rule {rule.__name__}: {_describe_cause(error)}") from error
    return _CompiledStage(dispatcher, user_rule, parameters)


def _encode_arguments(rule: RuleFunction, arguments: Mapping[str, Any]) -> tuple[Prototype, list[float]]:
    """Split the rule's keyword-only arguments into the two operands of `read_arguments`."""
    type_hints = get_type_hints(rule)
    prototype: list[bool | int | float | str] = []
    parameters: list[float] = []
    for name in inspect.getfullargspec(rule).kwonlyargs:
        if name not in arguments:
            raise InputError(
                f"the scenario has no value for the parameter {name!r} of {rule.__name__}: "
                "after changing a rule's parameters, load the scenario again"
            )
        value = arguments[name]
        if isinstance(value, str):
            prototype.append(value)
            parameters.append(0.0)
        elif isinstance(value, int | float | None):
            value_type = type_hints.get(name, type(value))
            prototype.append(value_type() if value_type in (bool, int) else 0.0)
            parameters.append(np.nan if value is None else value)
        else:
            raise InputError(
                f"the parameter {name!r} of {rule.__name__} must be a number, a boolean or a string, "
                f"not {value!r:.60}"
            )
    return tuple(prototype), parameters


def _build_adapter(rule: RuleFunction, prototype: Prototype, returns_value: bool) -> Callable[..., float]:
    """Give a user's rule the signature that its stage calls."""

    def call_user_rule(operands: Any, parameters: FloatArray) -> Any:
        result = rule(*(operands + read_arguments(parameters, prototype)))
        if returns_value:  # resolved at compile time
            return result
        return 0.0

    return call_user_rule


def _describe_cause(error: NumbaError) -> str:
    """Extract the innermost failure. numba reports that of every caller before it."""
    lines = [line.strip() for line in str(error).rpartition("(step: ")[2].splitlines()[1:]] or [str(error)]
    location = next((line.rstrip(":") for line in lines if line.startswith('File "')), None)
    return f"{lines[0]:.300} ({location})" if location else f"{lines[0]:.300}"
