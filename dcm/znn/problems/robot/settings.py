"""The [equation] table of `form = "robot"`."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from dcm.errors import InputError
from dcm.settings import NumberOrExpression, SettingsModel, create_union_validator

MAX_ARMS = 16
MAX_JOINTS = 64
"""The number of movable joints in one arm."""

Entry = Annotated[
    Annotated[float, Field(allow_inf_nan=True)] | str, create_union_validator("a number or an expression")
]
Entries = Annotated[
    list[Entry],
    Field(max_length=MAX_JOINTS),
    BeforeValidator(lambda value: value.tolist() if isinstance(value, np.ndarray) else value),
]


class ArmSettings(SettingsModel):
    urdf: str
    tool: str = "tool"
    initial: Entries
    base: Annotated[Entries, Field(min_length=6, max_length=6)] = Field([0.0] * 6)
    lower: Entries | None = None
    upper: Entries | None = None
    velocity: Entries | None = None


class RobotSettings(SettingsModel):
    """Arms that hold one object, and the target of that object: expressions in t, or a samples file."""

    form: Literal["robot"]
    position: Annotated[Entries, Field(min_length=3, max_length=3)] | None = None
    rpy: Annotated[Entries, Field(min_length=3, max_length=3)] | None = None
    samples: str | None = Field(None, min_length=1)
    disturbance: NumberOrExpression | None = None
    relative: bool = False
    damping: float = Field(1e-6, ge=1e-12, le=1e6)
    error_damping: float = Field(0.5, ge=0, le=1e6)
    posture_gain: float = Field(0.5, ge=0, le=1)
    grasp_weight: float = Field(30.0, gt=0, le=1000)
    tolerance: float = Field(1e-3, ge=1e-9)
    """Far above rounding errors, so that an audit on another machine finds the same missed rounds."""
    define: dict[str, Entry] | None = None
    arms: Annotated[list[ArmSettings], Field(min_length=1, max_length=MAX_ARMS)]

    @model_validator(mode="before")
    @classmethod
    def _reject_noise(cls, table: Any) -> Any:
        if isinstance(table, dict) and "noise" in table:
            raise InputError('noise applies only to the linear forms: remove it for form = "robot"')
        return table

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if self.samples is None and self.position is None:
            raise InputError('position is missing: specify three expressions in t, or samples = "FILE.csv"')
        if self.samples is not None and (self.position or self.rpy):
            raise InputError(
                f"samples and {'position' if self.position else 'rpy'} are both given: "
                "specify either the file or the expressions"
            )
        return self
