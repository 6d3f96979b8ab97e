"""The [data] table of a scenario that fits a file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dcm.errors import InputError
from dcm.regression.data_settings import (
    ColumnName,
    LimitSetting,
    MissingCodeList,
    check_limits,
    get_shared_limits,
)
from dcm.settings import SettingsModel, create_union_validator

Lags = Annotated[list[Annotated[int, Field(ge=1, le=1_000_000)]], Field(max_length=200)]
TimeColumns = Annotated[
    ColumnName | Annotated[list[ColumnName], Field(min_length=1, max_length=6)],
    create_union_validator("a column name, or a list of 1 to 6 column names"),
]
ExcludedName = Annotated[int | ColumnName, create_union_validator("a column name or a node name")]


class DataFileSettings(SettingsModel):
    file: str
    encoding: str | None = None  # default: UTF-8
    sheet: str | None = None  # default: the only sheet that has cells
    layout: Literal["long", "wide"] = "long"
    target: str | None = None
    inputs: list[str] | None = None  # default: every other column
    node: str | None = None  # default: rows are assigned to nodes round-robin
    time: TimeColumns | None = None
    timezone: str | None = None  # default: times without an offset are UTC
    exclude: list[ExcludedName] | None = None
    missing: MissingCodeList | None = None  # default: reject likely codes
    lower: LimitSetting | None = None
    upper: LimitSetting | None = None
    censored: ColumnName | None = None
    transform: Literal["log"] | None = None
    constant: bool = True
    lags: Lags | None = None
    neighbour_lags: Lags | None = None
    passes: Annotated[int, Field(ge=1, le=10_000_000)] | None = None  # default: until convergence
    shuffle: bool | None = None  # default: true, unless passes = 1
    holdout: Annotated[float, Field(ge=0, le=0.9)] = 0.0

    @property
    def limits(self) -> tuple[float, float]:
        """The limits that all rows share, before `transform`. A key that names a column is infinite here."""
        return get_shared_limits(self)

    @property
    def time_columns(self) -> list[str]:
        return [self.time] if isinstance(self.time, str) else self.time or []

    @property
    def named_columns(self) -> list[str]:
        """The columns that the keys name, except `exclude`."""
        values = self.target, self.node, self.lower, self.upper, self.censored
        return [
            *(value for value in values if isinstance(value, str)),
            *self.time_columns,
            *(self.inputs or ()),
        ]

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        check_limits(self)
        is_wide = self.layout == "wide"
        for key in ("target", "inputs", "node", "censored") if is_wide else ("lags", "neighbour_lags"):
            if getattr(self, key) is not None:
                raise InputError(f'{key} requires layout = "{"long" if is_wide else "wide"}"')
        if not is_wide and self.target is None:
            raise InputError('target is missing: name the column to predict, or set layout = "wide"')
        if self.timezone is not None and not (is_wide or self.time):
            raise InputError("timezone requires time: name the time column")
        for key in ("lags", "neighbour_lags"):
            if len(lags := getattr(self, key) or []) != len(set(lags)):
                raise InputError(f"{key} = {lags!s:.60} lists a lag twice")
        if is_wide and self.lags is None and self.neighbour_lags is None:
            self.set_derived_defaults(lags=[1])
        if self.shuffle is None:
            self.set_derived_defaults(shuffle=self.passes != 1)
        return self
