"""The keys that the [data] tables of a diffusion fit and a federated fit share."""

import math
from typing import Annotated, Literal, Protocol

from pydantic import Field

from dcm.errors import InputError
from dcm.settings import create_union_validator
from dcm.tables.targets import TargetSettings

BoundedFloat = Annotated[float, Field(ge=-1e30, le=1e30)]
ColumnName = Annotated[str, Field(min_length=1)]
LimitSetting = Annotated[
    BoundedFloat | ColumnName, create_union_validator("a number from -1e30 to 1e30, or a column name")
]
MissingCodeList = Annotated[
    list[Annotated[float | str, create_union_validator("a number or a string")]], Field(max_length=100)
]


class RegressionSettings(TargetSettings, Protocol):
    @property
    def target(self) -> str | None: ...
    @property
    def transform(self) -> Literal["log"] | None: ...
    @property
    def constant(self) -> bool: ...


def get_shared_limits(settings: TargetSettings) -> tuple[float, float]:
    """Return the limits that all rows share, before `transform`. A key that names a column is infinite."""
    return (
        settings.lower if isinstance(settings.lower, float) else -math.inf,
        settings.upper if isinstance(settings.upper, float) else math.inf,
    )


def check_limits(settings: RegressionSettings) -> None:
    lower, upper = get_shared_limits(settings)
    if lower >= upper:
        raise InputError(f"lower = {lower:g} must be below upper = {upper:g}")
    if settings.transform == "log" and upper <= 0:
        raise InputError(f'upper = {upper:g} must be positive with transform = "log"')
