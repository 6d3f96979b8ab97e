"""The [stream] table, and the [equation] tables of a stream, which hold only what is not sampled."""

import math
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from dcm.errors import InputError
from dcm.settings import SettingsModel
from dcm.znn.equation import EquationSettings
from dcm.znn.equation.forms import FORMS
from dcm.znn.equation.time_series import Shape
from dcm.znn.problems.forms import DEFAULT_FORM, get_problem_class
from dcm.znn.problems.robot.settings import RobotSettings

_LINEAR_KEYS = ("form", "initial", "define", "noise")
"""The keys of EquationSettings that apply to a stream."""
_REJECTED_ROBOT_KEYS = ("position", "rpy", "samples", "disturbance")


class StreamSettings(SettingsModel):
    shapes: dict[str, Annotated[list[PositiveInt], Field(min_length=1, max_length=2)]]
    """The rows and columns of each sampled matrix. One number means a column."""
    timeout: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """Seconds without a sample, after which the run stops."""

    def get_shapes(self, names: Sequence[str], usage: str) -> dict[str, Shape]:
        """Return `shapes` in the order of `names`, which must be its keys. `usage` completes the error."""
        if self.shapes.keys() != set(names):
            raise InputError(f"stream.shapes has {', '.join(self.shapes)[:80] or 'no key'}: {usage}")
        return {name: (self.shapes[name][0], math.prod(self.shapes[name][1:])) for name in names}


class LinearStreamSettings(EquationSettings):
    @model_validator(mode="after")
    def _validate_matrices(self) -> Self:
        _reject_keys(self, [key for key in type(self).model_fields if key not in _LINEAR_KEYS])
        self.compile_expressions()
        return self


class RobotStreamSettings(RobotSettings):
    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        _reject_keys(self, _REJECTED_ROBOT_KEYS)
        return self


def get_stream_settings_type(form: Any = DEFAULT_FORM) -> type[SettingsModel]:
    """Return the schema of a stream's [equation] table."""
    if form == "robot":
        return RobotStreamSettings
    if not isinstance(form, str) or form not in FORMS:
        get_problem_class(form)  # reports an unknown form
        raise InputError(f'form = "{form}" cannot be streamed: choose from {", ".join(FORMS)}, robot')
    return LinearStreamSettings


def _reject_keys(settings: SettingsModel, keys: Collection[str]) -> None:
    """A stored scenario has every default, so only another value is an error."""
    for key in keys:
        if getattr(settings, key) != type(settings).model_fields[key].get_default(call_default_factory=True):
            raise InputError(f"{key} cannot be used with [stream]: remove the key")
