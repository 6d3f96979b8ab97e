"""The [equation] tables of the forms `nonlinear` and `minimize`."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from dcm.errors import InputError
from dcm.settings import NumberOrExpression, SettingsModel
from dcm.znn.equation.expression_graph import ExpressionGraph
from dcm.znn.equation.parser import ExpressionParser, MatrixEntry
from dcm.znn.equation.settings import convert_to_toml_value, normalize_entry, normalize_terms

MAX_UNKNOWNS = 500
"""The limit on the number of variables and constraints together."""

Vector = Annotated[list[MatrixEntry], Field(max_length=MAX_UNKNOWNS)]

_BOUND_KEYS = ("lower", "upper")
_CONSTRAINT_KEYS = ("equalities", "inequalities")
_VECTOR_KEYS = ("F", "initial", "truth", *_CONSTRAINT_KEYS, *_BOUND_KEYS)
INFINITE_BOUNDS: dict[MatrixEntry, float] = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
"""An infinite bound is stored as text, because JSON has no infinity."""


class ParsedExpressions(NamedTuple):
    graph: ExpressionGraph
    nodes: dict[str, list[int]]
    """The node of each entry, by key. That of an infinite bound is the constant 0."""


class ExpressionSettings(SettingsModel):
    expression_keys: ClassVar[tuple[str, ...]]
    """The keys whose entries may use the variables."""

    form: str
    variables: Annotated[list[str], Field(min_length=1, max_length=MAX_UNKNOWNS)]
    disturbance: NumberOrExpression | None = None
    initial: Vector | None = None
    truth: Vector | None = None
    define: dict[str, MatrixEntry] | None = None

    def parse_expressions(self) -> ParsedExpressions:
        parser, nodes = ExpressionParser(self.define or {}, self.variables), {}
        for key, value in self:
            if value is not None and (key in _VECTOR_KEYS or key in self.expression_keys):
                entries = _locate_entries(key, value)
                nodes[key] = [self._parse_entry(parser, key, *item) for item in entries.items()]
        return ParsedExpressions(parser.graph, nodes)

    def _parse_entry(self, parser: ExpressionParser, key: str, location: str, entry: MatrixEntry) -> int:
        if key in self.expression_keys and isinstance(entry, str) and re.search("[=<>≤≥]", entry):
            raise InputError(f"{location} ({entry[:60]!r}) is a comparison: write a - b for a = b or a <= b")
        node = parser.parse_entry(location, 0 if key in _BOUND_KEYS and entry in INFINITE_BOUNDS else entry)
        if key not in self.expression_keys:
            inputs, graph = parser.graph.find_required_nodes([node]), parser.graph
            for name, variable in zip(self.variables, graph.variables, strict=True):
                if variable in inputs:
                    raise InputError(f"{location} depends on the variable {name}, which {key} may not use")
            if key in _BOUND_KEYS and node not in graph.constants:
                raise InputError(f"{location} depends on t: put a bound that varies in inequalities")
        return node

    @model_validator(mode="before")
    @classmethod
    def _normalize_entries(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        if "noise" in table:
            raise InputError(f"noise applies only to the linear forms, not to {table.get('form')}: remove it")
        table = normalize_terms(table) | {
            key: _normalize_vector(key, table[key]) for key in _VECTOR_KEYS if table.get(key) is not None
        }
        if "objective" in table:
            table["objective"] = normalize_entry(table["objective"], "objective")
        return table

    @model_validator(mode="after")
    def _validate_entries(self) -> Self:
        table, variable_count = dict(self), len(self.variables)
        for key in _VECTOR_KEYS:
            if (
                key not in _CONSTRAINT_KEYS
                and table.get(key) is not None
                and len(table[key]) != variable_count
            ):
                raise InputError(
                    f"{key} has length {len(table[key])}: it needs one entry per variable ({variable_count})"
                )
        unknown_count = variable_count + sum(len(table.get(key, ())) for key in _CONSTRAINT_KEYS)
        if unknown_count > MAX_UNKNOWNS:
            raise InputError(f"{unknown_count} variables and constraints exceed the limit of {MAX_UNKNOWNS}")
        graph, nodes = self.parse_expressions()
        inputs = graph.find_required_nodes(node for key in self.expression_keys for node in nodes[key])
        for name, variable in zip(self.variables, graph.variables, strict=True):
            if variable not in inputs:
                raise InputError(
                    f"the variable {name} occurs in no entry of {', '.join(self.expression_keys)}"
                )
        return self


class EquationsSettings(ExpressionSettings):
    """F(x, t) = 0."""

    expression_keys: ClassVar = ("F",)

    form: Literal["nonlinear"]
    F: Vector


class MinimizationSettings(ExpressionSettings):
    """Minimize `objective` subject to `equalities` = 0, `inequalities` ≤ 0 and `lower` ≤ x ≤ `upper`."""

    expression_keys: ClassVar = ("objective", *_CONSTRAINT_KEYS)

    form: Literal["minimize"]
    objective: MatrixEntry
    equalities: Vector = Field(default_factory=list)
    inequalities: Vector = Field(default_factory=list)
    lower: Vector | None = None
    upper: Vector | None = None


def _locate_entries(key: str, value: Any) -> dict[str, Any]:
    """Return the entries of a list, or a single value, by their names in messages."""
    if not isinstance(value, list):
        return {key: value}
    return {f"{key}.{number}": entry for number, entry in enumerate(value, 1)}


def _normalize_vector(key: str, value: object) -> list[MatrixEntry]:
    """Accept a list, a column of one-element rows, or a single entry."""
    entries = []
    for location, item in _locate_entries(key, convert_to_toml_value(value)).items():
        entry = item[0] if isinstance(item, list) and len(item) == 1 else item
        is_infinite = key in _BOUND_KEYS and isinstance(entry, float) and math.isinf(entry)
        entries.append(str(entry) if is_infinite else normalize_entry(entry, location))
    return entries
