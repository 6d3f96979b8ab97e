"""The [data] and [synthetic] tables of a federated scenario, and the terms that follow from them."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Literal, Self, get_args
from unicodedata import normalize

from pydantic import Field, model_validator

from dcm.errors import InputError, describe_unknown_name
from dcm.regression.data_settings import ColumnName, LimitSetting, MissingCodeList, check_limits
from dcm.regression.terms import MAX_TERM_COUNT, Expansion
from dcm.settings import SettingsModel, create_union_validator
from dcm.tables.inputs import MAX_LEVEL_COUNT, MAX_LEVEL_LENGTH
from dcm.tables.labels import compute_label_key

Level = Annotated[
    int | Annotated[str, Field(pattern=r"\S", max_length=MAX_LEVEL_LENGTH)],
    create_union_validator(f"an integer, or a text of 1 to {MAX_LEVEL_LENGTH} characters"),
]
SiteOption = Annotated[str | dict[str, str], create_union_validator("a string, or a table of them by site")]
ColumnNames = Annotated[list[ColumnName], Field(max_length=MAX_TERM_COUNT)]
RowCheck = Literal["outlier", "deviant-site", "unmarked-limit"]
ROW_CHECKS: tuple[RowCheck, ...] = get_args(RowCheck)


class SiteDataSettings(SettingsModel):
    """How every site reads its file. The terms follow from these keys alone, never from a file."""

    target: ColumnName
    inputs: ColumnNames
    levels: dict[str, Annotated[list[Level], Field(min_length=2, max_length=MAX_LEVEL_COUNT)]] | None = None
    constant: bool = True
    lower: LimitSetting | None = None
    upper: LimitSetting | None = None
    censored: ColumnName | None = None
    transform: Literal["log"] | None = None
    missing: MissingCodeList | None = None  # default: reject likely codes
    exclude: ColumnNames | None = None
    varying_scale: ColumnNames | None = None
    skip_checks: Annotated[list[RowCheck], Field(max_length=len(ROW_CHECKS))] | None = None
    encoding: SiteOption | None = None  # default: UTF-8
    sheet: SiteOption | None = None  # default: the only sheet that has cells

    @cached_property
    def expansion(self) -> Expansion:
        categories = {
            self.inputs.index(column): [normalize("NFC", str(level).strip()) for level in levels]
            for column, levels in (self.levels or {}).items()
        }
        return Expansion("linear", order=1, taps=1, constant=self.constant, categories=categories)

    @cached_property
    def terms(self) -> list[str]:
        return self.expansion.get_term_names(self.inputs)

    @cached_property
    def variables(self) -> list[str]:
        """The terms other than the constant, and then the target."""
        return [*self.terms[self.constant :], self.target]

    @cached_property
    def numeric_columns(self) -> list[str]:
        """The inputs without levels, and then the target."""
        return [*(column for column in self.inputs if column not in (self.levels or {})), self.target]

    @property
    def named_columns(self) -> list[str]:
        values = self.target, self.lower, self.upper, self.censored
        return [*(value for value in values if isinstance(value, str)), *self.inputs]

    @model_validator(mode="before")
    @classmethod
    def _reject_file(cls, table: object) -> object:
        if isinstance(table, dict) and "file" in table:
            raise InputError("file is not a key here, since a scenario is public: pass --data SITE=FILE")
        return table

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        check_limits(self)
        for column, levels in (self.levels or {}).items():
            if column not in self.inputs:
                raise InputError(f"levels: {describe_unknown_name('input', column, self.inputs)}")
            if len({compute_label_key(str(level)) for level in levels}) < len(levels):
                raise InputError(
                    f"levels: two levels of {column} are equal, apart from case or leading zeros"
                )
        for column in self.varying_scale or ():
            if column not in self.numeric_columns:
                problem = describe_unknown_name("numeric column", column, self.numeric_columns)
                raise InputError(f"varying_scale: {problem}")
        if not self.terms:
            raise InputError("constant = false leaves a model without terms: name inputs")
        if len(self.terms) > MAX_TERM_COUNT:
            raise InputError(f"{len(self.terms):,} weights exceed the limit of {MAX_TERM_COUNT}")
        if duplicates := [name for name, count in Counter([*self.terms, self.target]).items() if count > 1]:
            raise InputError(f"{duplicates[0]} occurs twice among the terms and the target")
        return self


class SyntheticSettings(SettingsModel):
    """Each site's rows are generated from the seed, so they are public."""

    rows: Annotated[int, Field(ge=1, le=1_000_000)] = 500
    coefficients: Annotated[list[Annotated[float, Field(ge=-1e9, le=1e9)]], Field(max_length=MAX_TERM_COUNT)]
    sigma: Annotated[float, Field(gt=0, le=1e9)] = 1.0
