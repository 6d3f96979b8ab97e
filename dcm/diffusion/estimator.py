"""The [estimator] table: which rules the nodes run."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from dcm.diffusion.rules.baselines import ANY_ADAPT_RULE
from dcm.errors import InputError
from dcm.registry import Rule, adapt_rule, basis, combine_rule
from dcm.regression.terms import Expansion
from dcm.settings import SettingsModel


def list_compatible_combine_rules(adapt: str) -> list[str]:
    """Return the names of the combine rules that support the adapt rule `adapt`."""
    supported_rules = {name: combine_rule[name].traits.get("adapt", ("lms",)) for name in combine_rule}
    return [name for name, rules in supported_rules.items() if rules == ANY_ADAPT_RULE or adapt in rules]


class EstimatorSettings(SettingsModel):
    adapt: str = "lms"
    combine: str = "metropolis"
    basis: str = "linear"
    order: Annotated[int, Field(ge=1, le=50)] | None = None  # default: the `order` trait of the basis
    taps: Annotated[int, Field(ge=1, le=200)] = 1

    @property
    def expansion(self) -> Expansion:
        return Expansion(self.basis, self.order or 1, self.taps, self.get_rule_arguments(basis[self.basis]))

    @property
    def pools_fits(self) -> bool:
        return bool(combine_rule[self.combine].traits.get("pools_fits"))

    def store_resolved_defaults(self, arguments: Mapping[str, Any]) -> None:
        """Store the values of the parameters whose defaults depend on the data."""
        assert self.model_extra is not None
        self.model_extra.update(
            {key: arguments[key] for key, value in self.model_extra.items() if value is None}
        )

    def get_rules(self) -> Sequence[Rule]:
        return adapt_rule[self.adapt], combine_rule[self.combine], basis[self.basis]

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        if self.combine not in list_compatible_combine_rules(self.adapt):
            raise InputError(
                f"combine = {self.combine!r} does not go with adapt = {self.adapt!r}: "
                f"choose from {', '.join(list_compatible_combine_rules(self.adapt))}"
            )
        if self.pools_fits:
            if "sigma" in self.model_fields_set and dict(self)["sigma"] != "per-node":
                raise InputError(
                    f'under combine = {self.combine!r} each node fits alone, so sigma must be "per-node", '
                    f"not {dict(self)['sigma']!r}"
                )
            assert self.model_extra is not None
            self.model_extra["sigma"] = "per-node"
        if self.basis == "linear" and self.order not in (None, 1):
            raise InputError(
                f'order goes with a nonlinear basis, such as basis = "legendre": '
                f'"linear" does not accept order = {self.order}'
            )
        default_order = basis[self.basis].traits.get("order")
        self.set_derived_defaults(order=self.order or default_order)
        return self
