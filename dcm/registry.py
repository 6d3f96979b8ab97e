"""Registries of the rules that a scenario selects by name.

A rule is one function. Its keyword-only arguments are its parameters: a scenario sets them in the table
that names the rule, and their annotations and defaults define their schema. Built-in and user-defined rules
are registered in the same way, by decorating the function with a registry.
"""

import inspect
import json
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, create_model

from dcm.errors import InputError, describe_unknown_name

STRICT_CONFIG = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class Rule:
    """A registered function. `traits` holds the keyword arguments of its decorator."""

    name: str
    function: Callable[..., Any]
    traits: Mapping[str, Any]
    module_name: str = __name__
    """The module whose execution registered it. A factory or a wrapper makes `function.__module__` differ."""

    @property
    def is_builtin(self) -> bool:
        return self.module_name.startswith("dcm.")

    @cached_property
    def parameter_schema(self) -> type[BaseModel]:
        signature = inspect.signature(self.function, eval_str=True)
        fields: dict[str, Any] = {
            name: (
                Any if parameter.annotation is parameter.empty else parameter.annotation,
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for name, parameter in signature.parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }
        config = STRICT_CONFIG | ConfigDict(defer_build=False)
        try:
            schema = create_model(self.name, __config__=config, **fields)
            # Defaults are written to scenario.toml, and the audit must be able to load them again.
            for annotation, default in fields.values():
                if default is not ... and default is not None:
                    TypeAdapter(annotation).validate_python(
                        json.loads(json.dumps(default, allow_nan=False)), strict=True
                    )
        except PydanticUserError, TypeError, ValueError:
            raise InputError(
                f"the parameters of {self.name!r} and their defaults must be TOML values: "
                "finite numbers, booleans, strings or lists"
            ) from None
        return schema


def _find_executing_module() -> str:
    """The name of the innermost module on the call stack whose top-level code is running."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>")
    return next((str(frame.f_globals.get("__name__")) for frame in frames), "__main__")


class RuleRegistry:
    """The rules of one type, and the decorator that registers one.

    `positional_names` are the names of the positional arguments with which every rule is called.
    """

    def __init__(self, rule_type: str, *positional_names: str) -> None:
        self.rule_type = rule_type
        self._positional_names = positional_names
        self._rules: dict[str, Rule] = {}

    @overload
    def __call__[F: Callable[..., Any]](
        self, name: str | None = None, /, **traits: Any
    ) -> Callable[[F], F]: ...
    @overload
    def __call__[F: Callable[..., Any]](self, function: F, /) -> F: ...
    def __call__(self, name: Any = None, /, **traits: Any) -> Any:
        """Register a function under `name`. The default is its own name, with hyphens for underscores."""
        if callable(name):
            return self()(name)

        def register_function[F: Callable[..., Any]](function: F) -> F:
            rule = Rule(
                name or function.__name__.replace("_", "-"), function, traits, _find_executing_module()
            )
            self._validate_signature(rule)
            existing_rule = self._rules.get(rule.name)
            # A module may register a name again, as a notebook cell does when it runs twice.
            if existing_rule and existing_rule.module_name != rule.module_name:
                raise InputError(f"the {self.rule_type} {rule.name!r} exists already: use another name")
            self._rules[rule.name] = rule
            return function

        return register_function

    def __getitem__(self, name: str) -> Rule:
        if name not in self._rules:
            raise InputError(describe_unknown_name(self.rule_type, name, self._rules))
        return self._rules[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rules)

    def _validate_signature(self, rule: Rule) -> None:
        parameters = inspect.signature(rule.function).parameters.values()
        positional_count = sum(parameter.kind < parameter.KEYWORD_ONLY for parameter in parameters)
        if self._positional_names and positional_count != len(self._positional_names):
            expected = ", ".join(self._positional_names)
            raise InputError(
                f"the {self.rule_type} {rule.name!r} must take ({expected}), "
                f"and its own parameters must be keyword-only: ({expected}, *, size=1.0)"
            )


activation = RuleRegistry("activation", "error")
model = RuleRegistry("model", "now")
screen = RuleRegistry("screen", "steps", "case")
weighting = RuleRegistry("weighting", "residuals", "scores")
attack = RuleRegistry("worker attack", "step", "attempt")
aggregator_attack = RuleRegistry("aggregator attack", "turn")
adapt_rule = RuleRegistry("adapt rule", "node", "sample")
combine_rule = RuleRegistry("combine rule", "node", "inbox")
diffusion_attack = RuleRegistry("diffusion attack", "draws")
basis = RuleRegistry("basis", "x", "order")
