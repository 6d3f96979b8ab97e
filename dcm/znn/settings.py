"""The tables of a `znn` scenario that configure groups and joins."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self, override

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from dcm import registry
from dcm.errors import InputError
from dcm.registry import Rule, RuleRegistry
from dcm.settings import SettingsModel

MAX_WORKERS = 4096
WorkerCount = Annotated[int, Field(ge=0, le=MAX_WORKERS)]


class GammaKey(NamedTuple):
    """A coefficient of the continuous-time design formula. Times period ** `power`, it is a gain."""

    name: str
    power: int


GAMMA_KEYS = {
    "gain": GammaKey("gamma", 1),
    "integral_gain": GammaKey("integral_gamma", 2),
    "double_integral_gain": GammaKey("double_integral_gamma", 3),
}


def map_gamma_keys(group_table: Mapping[str, Any]) -> dict[str, str]:
    """Map each gamma key of a group, validated or not, to its gain key. A rule's own `gamma` is not one."""
    model_keys = list_rule_parameters(registry.model, group_table.get("model"))
    rule_keys = [*model_keys, *list_rule_parameters(registry.activation, group_table.get("activation"))]
    return {
        gamma.name: gain_key
        for gain_key, gamma in GAMMA_KEYS.items()
        if gain_key in model_keys and gamma.name not in rule_keys
    }


def list_rule_parameters(rules: RuleRegistry, name: Any) -> list[str]:
    return list(rules[name].parameter_schema.model_fields) if name in rules else []


class MultiRuleSettings(SettingsModel):
    @model_validator(mode="after")
    def _reject_shared_parameters(self) -> Self:
        """Two rules with the same parameter name would share one key, and so one default."""
        first_rule, *other_rules = self.get_rules()
        for rule in other_rules:
            parameters = rule.parameter_schema.model_fields
            if shared_names := first_rule.parameter_schema.model_fields.keys() & parameters.keys():
                raise InputError(
                    f"{first_rule.name} and {rule.name} both have {min(shared_names)!r} as a parameter: "
                    "rename one"
                )
        return self


class GroupSettings(MultiRuleSettings):
    model: str
    workers: WorkerCount = 5
    spare_seats: WorkerCount = 8
    """The group's capacity in addition to its founding workers."""
    activation: str | None = None
    assumed_period: PositiveFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _set_default_activation(cls, table: Any) -> Any:
        if isinstance(table, dict) and isinstance(model_name := table.get("model"), str):
            default_activation = registry.model[model_name].traits.get("activation")
            if default_activation is None and table.get("activation") is not None:
                raise InputError(f"the model {model_name} applies no activation: remove the key activation")
            return {"activation": default_activation, **table}
        return table

    @override
    def get_rules(self) -> Sequence[Rule]:
        return [
            registry.model[self.model],
            *([registry.activation[self.activation]] if self.activation else []),
        ]

    @override
    def list_valid_keys(self) -> list[str]:
        return [*super().list_valid_keys(), *map_gamma_keys(dict(self))]

    @override
    def complete_rule_arguments(self) -> None:
        """A table with a gamma is completed by `convert_gammas`, when the period is known."""
        if not self.get_gammas():
            super().complete_rule_arguments()

    def get_gammas(self) -> dict[str, Any]:
        """Return the values that are given in place of gains, by the key of the gain."""
        table = dict(self)
        return {gain: table[gamma] for gamma, gain in map_gamma_keys(table).items() if gamma in table}

    def convert_gammas(self, period: float) -> None:
        """Set the gains that are given as gammas. The message of an InputError begins with a key."""
        gammas, table, period = self.get_gammas(), self.model_extra, self.assumed_period or period
        assert table is not None
        for gain_key, gamma in gammas.items():
            gamma_key, power = GAMMA_KEYS[gain_key]
            if gain_key in table:
                raise InputError(f"{gamma_key} and {gain_key} are both given: remove one")
            if type(gamma) not in (int, float) or not 0 <= gamma < 1e300:
                raise InputError(f"{gamma_key}: expected a finite number, at least 0, not {gamma!r:.60}")
            table[gain_key] = math.prod([period] * power, start=gamma)
        try:
            super().complete_rule_arguments()
        except ValidationError as validation_error:
            error = validation_error.errors()[0]
            if (key := error["loc"][0]) in gammas:
                key = f"{GAMMA_KEYS[key].name} gives {key} = {table[key]:g}"
            raise InputError(f"{key}: {error['msg'][0].lower()}{error['msg'][1:]}") from None

    @model_serializer(mode="wrap")
    def _omit_derived_gains(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        gammas = self.get_gammas()
        return {key: value for key, value in serialize(self).items() if key not in gammas}


class JoinSettings(SettingsModel):
    """Workers that register during the run."""

    group: PositiveInt
    round: NonNegativeInt
    workers: WorkerCount = 1
