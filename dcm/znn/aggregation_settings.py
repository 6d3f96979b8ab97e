"""The table [aggregation] of a `znn` scenario."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, override

from pydantic import Field, PositiveInt, model_validator

from dcm import registry
from dcm.errors import InputError
from dcm.registry import Rule
from dcm.znn.equation.forms import FORMS
from dcm.znn.settings import MultiRuleSettings, list_rule_parameters

TRUST_REGION = "trust-region"


def list_obsolete_keys(table: Mapping[str, Any], key: str, value: Any) -> list[str]:
    """Return the keys that only the rule needs which `key` = `value` replaces in the unvalidated `table`."""
    rules = {"screen": registry.screen, "weights": registry.weighting}.get(key)
    old_name, new_name = table.get(key), value if isinstance(value, str) else None
    if rules is None or old_name == new_name:
        return []
    # The `radius` of trust-region is not that of another screen.
    shared_keys = [] if TRUST_REGION in (old_name, new_name) else list_rule_parameters(rules, new_name)
    keys = [name for name in list_rule_parameters(rules, old_name) if name not in shared_keys]
    if new_name == TRUST_REGION and key == "screen":
        keys += ["weights", *list_rule_parameters(registry.weighting, table.get("weights"))]
    return [name for name in keys if name == "weights" or name not in AggregationSettings.model_fields]


class AggregationSettings(MultiRuleSettings):
    screen: str = "verify"
    weights: str | None = None
    """None only under `trust-region`, which weights each worker itself."""
    max_marks: PositiveInt = 20
    """Under `verify`, whose marks are proofs, a worker with this many marks in all is silenced."""
    mixing: Annotated[float, Field(ge=0, lt=0.5, exclude_if=lambda fraction: not fraction)] = 0.0
    """The fraction of a group's steps that nearest-neighbor mixing leaves out of each mean. 0 disables it."""

    @model_validator(mode="before")
    @classmethod
    def _set_default_weights(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        if table.get("screen") != TRUST_REGION:
            return {"weights": "inverse-error", **table}
        if "weights" in table:
            raise InputError(
                f"the screen {TRUST_REGION} weights each worker by its own score: remove the key weights"
            )
        return table

    @property
    def has_private_models(self) -> bool:
        return self.screen == TRUST_REGION

    def check_form(self, form: str, is_linear: bool) -> None:
        if self.screen == TRUST_REGION and not is_linear:
            raise InputError(
                f"aggregation.screen: {TRUST_REGION} needs the exact solution of each sample, so it supports "
                f'the forms {", ".join(FORMS)}, not {form}: use "verify"'
            )

    @override
    def get_rules(self) -> Sequence[Rule]:
        return [
            registry.screen[self.screen],
            *([] if self.weights is None else [registry.weighting[self.weights]]),
        ]
