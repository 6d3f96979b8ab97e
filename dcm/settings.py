"""The base class of a scenario file's tables: strict types, no unknown keys, and rule parameters."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from dcm.errors import InputError, describe_unknown_name
from dcm.registry import STRICT_CONFIG, Rule


class SettingsModel(BaseModel):
    """A table of a scenario. Validators raise InputError, and the loader adds the file and table names."""

    model_config = STRICT_CONFIG | ConfigDict(extra="allow")

    def get_rules(self) -> Sequence[Rule]:
        """Return the rules that this table selects. Their parameters are additional keys of the table."""
        return ()

    def get_rule_arguments(self, rule: Rule) -> dict[str, Any]:
        """Return the values that this table assigns to the parameters of `rule`."""
        return {key: value for key, value in self if key in rule.parameter_schema.model_fields}

    def bind_rule(self, rule: Rule) -> Callable[..., Any]:
        return partial(rule.function, **self.get_rule_arguments(rule))

    def list_valid_keys(self) -> list[str]:
        parameters = [key for rule in self.get_rules() for key in rule.parameter_schema.model_fields]
        return [*type(self).model_fields, *parameters]

    def complete_rule_arguments(self) -> None:
        """Validate the rule parameters, and add their defaults to the table."""
        fields, extra_values = type(self).model_fields, self.__pydantic_extra__
        assert extra_values is not None
        rule_arguments = [
            dict(rule.parameter_schema(**self.get_rule_arguments(rule))) for rule in self.get_rules()
        ]
        for arguments in rule_arguments:
            extra_values.update({key: value for key, value in arguments.items() if key not in fields})

    def set_derived_defaults(self, **defaults: Any) -> None:
        """Set, during validation, defaults that depend on other keys. `model_fields_set` is unchanged."""
        self.__dict__.update(defaults)

    @model_validator(mode="before")
    @classmethod
    def _reject_misspelled_keys(cls, table: Any) -> Any:
        """Report a misspelled required key as unknown, with a suggestion, rather than as missing."""
        fields = cls.model_fields
        if not isinstance(table, dict):
            return table
        if missing_keys := [key for key, field in fields.items() if field.is_required() and key not in table]:
            for key in table:
                if key not in fields and get_close_matches(str(key)[:100].lower(), missing_keys):
                    raise InputError(describe_unknown_name("key", str(key), missing_keys))
        return table

    @model_validator(mode="after")
    def _validate_rule_parameters(self) -> Self:
        valid_keys = self.list_valid_keys()
        for key in self.model_extra or ():
            if key not in valid_keys:
                raise InputError(self._describe_unknown_key(key, valid_keys))
        self.complete_rule_arguments()
        return self

    def _describe_unknown_key(self, key: str, valid_keys: Sequence[str]) -> str:
        for table_name, table in self:
            if isinstance(table, SettingsModel) and key in dict(table):
                return f"the key {key!r} belongs under [{table_name}]"
        return describe_unknown_name("key", key, valid_keys)


def create_union_validator(expected_description: str) -> WrapValidator:
    """Create a validator that reports one error for a union type, where pydantic reports one per member."""

    def validate_value(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise InputError(f"expected {expected_description}, not {value!r:.60}") from None

    return WrapValidator(validate_value)


NumberOrExpression = Annotated[float | str, create_union_validator("a finite number or an expression")]
