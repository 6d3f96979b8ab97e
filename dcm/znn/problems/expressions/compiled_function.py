"""Evaluation of nodes of an expression graph at one point, through generated Python code.

For one point, that is two orders of magnitude faster than one numpy call per operation. The code consists of
node numbers, float literals and the templates below, and contains no text of the scenario.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.expression_graph import TIME_NODE, ExpressionEvaluator, ExpressionGraph
from dcm.znn.equation.operations import FUNCTIONS, OPERATORS, Operation
from dcm.znn.problems.expressions.differentiation import CHAIN_PRODUCT

MAX_VALUE = 1e100
"""Within this limit, the products and squares computed in a round do not overflow."""

_TEMPLATES = {
    **{OPERATORS[symbol]: f"{{0}} {symbol} {{1}}" for symbol in "+-*/"},
    **{FUNCTIONS[name]: f"{name}({{0}}, {{1}})" for name in ("min", "max", "pow", "hypot", "atan2")},
    CHAIN_PRODUCT: "{0} * {1}",
    OPERATORS["negate"]: "-{0}",
    FUNCTIONS["abs"]: "abs({0})",
    FUNCTIONS["sign"]: "float(({0} > 0) - ({0} < 0))",
}


def _format_operation(operation: Operation, operands: Sequence[str]) -> str:
    return _TEMPLATES.get(operation, f"{operation.mpmath_name}({{0}})").format(*operands)


class CompiledFunction:
    """The values of the nodes `outputs`, as a function of t and of all the graph's variables."""

    def __init__(self, graph: ExpressionGraph, outputs: Sequence[int]) -> None:
        self._graph, self._outputs = graph, outputs
        self._operation_nodes = sorted(
            graph.find_required_nodes(outputs) & graph.definitions.keys() - graph.constants.keys()
        )
        self._function = self._compile_function()

    def evaluate(self, t: float, variables: Sequence[float]) -> FloatArray:
        """If any output is undefined or exceeds MAX_VALUE, all are NaN."""
        with suppress(ArithmeticError, ValueError):
            if math.hypot(*(values := self._function(t, *variables))) <= MAX_VALUE:
                return np.array(values)
        # Python raises where IEEE arithmetic continues, as in 1 / exp(1000).
        array = self._evaluator.evaluate_point(t, variables)[self._outputs]
        return array if math.hypot(*array) <= MAX_VALUE else np.full(len(array), np.nan)

    def bound_errors(self, t: float, variables: Sequence[float]) -> FloatArray:
        """Bound the difference between two machines in each output."""
        return self._evaluator.bound_errors(np.array([t]), ["outputs"], variables)["outputs"].value.ravel()

    def find_undefined_operation(self, t: float, variables: Sequence[float]) -> tuple[int, str] | None:
        """Return the first node whose value is not finite, and its operation with the operands' values."""
        values = self._evaluator.evaluate_point(t, variables)
        for node in self._operation_nodes:
            if not math.isfinite(values[node]):
                operation, operands = self._graph.definitions[node]
                return node, _format_operation(operation, [f"{values[operand]:.3g}" for operand in operands])
        return None

    @cached_property
    def _evaluator(self) -> ExpressionEvaluator:
        return ExpressionEvaluator(self._graph, {"outputs": [self._outputs]})

    def _compile_function(self) -> Callable[..., tuple[float, ...]]:
        graph = self._graph

        def format_node(node: int) -> str:
            return f"({graph.constants[node]!r})" if node in graph.constants else f"v{node}"

        lines = [f"def evaluate({', '.join(map(format_node, [TIME_NODE, *graph.variables]))}):"]
        for node in self._operation_nodes:
            operation, operands = graph.definitions[node]
            lines.append(f" v{node} = {_format_operation(operation, list(map(format_node, operands)))}")
        lines.append(f" return ({', '.join(map(format_node, self._outputs))},)")
        namespace: dict[str, Any] = dict(vars(math))
        exec(compile("\n".join(lines), __file__, "exec"), namespace)
        function: Callable[..., tuple[float, ...]] = namespace["evaluate"]
        return function
