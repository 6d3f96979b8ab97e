"""Exact derivatives of expressions, as further nodes of their graph.

The derivative rules are those of `operations`, applied to nodes instead of arrays.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.expression_graph import ExpressionGraph
from dcm.znn.equation.operations import FUNCTIONS, OPERATORS, Operation

MAX_NODES = 300_000
"""The limit on the nodes of an expression and its derivatives. Each becomes a line of generated code."""


def _multiply_derivatives(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


CHAIN_PRODUCT = OPERATORS["*"]._replace(ufunc=_multiply_derivatives)  # type: ignore[arg-type]
"""A product in which 0 · ∞ is 0, so that sqrt(max(x, 0)) has a derivative at x < 0."""

_OPERATIONS_BY_UFUNC = {operation.ufunc: operation for operation in (OPERATORS | FUNCTIONS).values()}


class Term(np.lib.mixins.NDArrayOperatorsMixin):
    """A node of a graph. Operators and numpy functions on it add nodes, except where 0 or 1 makes it moot."""

    def __init__(self, graph: ExpressionGraph, node: int) -> None:
        if node > MAX_NODES:
            raise InputError(f"the equation and its derivatives exceed the limit of {MAX_NODES:,} operations")
        self.graph, self.node = graph, node
        self.constant = None if node in graph.inexact_constants else graph.constants.get(node)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Term:
        return self.apply_operation(_OPERATIONS_BY_UFUNC[ufunc], *map(self.convert_operand, inputs))

    def convert_operand(self, operand: Term | float) -> Term:
        return (
            operand
            if isinstance(operand, Term)
            else Term(self.graph, self.graph.add_constant(float(operand)))
        )

    def apply_operation(self, operation: Operation, *operands: Term) -> Term:
        first, last = operands[0], operands[-1]
        name = "multiply" if operation is CHAIN_PRODUCT else operation.ufunc.__name__
        match name, first.constant, last.constant:
            case ("add", 0, _) | ("multiply", 1, _) | ("multiply", _, 0):
                return last
            case (
                ("add" | "subtract", _, 0)
                | ("multiply" | "divide", 0, _)
                | ("multiply" | "divide" | "power", _, 1)
            ):
                return first
            case "power", _, 0:
                return self.convert_operand(1)
        return Term(self.graph, self.graph.add_operation(operation, *(operand.node for operand in operands)))


def _compute_unit_step(a: Any) -> Any:
    """1 if a ≥ 0, and otherwise 0."""
    return np.minimum(np.sign(a) + 1, 1)


_PARTIAL_DERIVATIVES: dict[np.ufunc, Sequence[Callable[..., Any]]] = {
    np.power: (
        lambda y, a, b: b * a ** (b - 1),
        lambda y, a, b: y.apply_operation(CHAIN_PRODUCT, y, np.log(a)),
    ),
    np.absolute: (lambda y, a: 2 * _compute_unit_step(a) - 1,),
    np.sign: (lambda y, a: 0,),
    np.maximum: (lambda y, a, b: _compute_unit_step(a - b), lambda y, a, b: 1 - _compute_unit_step(a - b)),
    np.minimum: (lambda y, a, b: _compute_unit_step(b - a), lambda y, a, b: 1 - _compute_unit_step(b - a)),
    np.tanh: (lambda y, a: 1 - y * y,),
}
"""By operand, for the operations whose rule for arrays branches on values or can overflow."""


class Differentiator:
    def __init__(self, graph: ExpressionGraph) -> None:
        self._graph = graph
        self.has_kinks = False
        """Whether a derivative that it has added is one-sided somewhere."""
        self._get_partial_derivative = cache(self._add_partial_derivative)

    def add_gradient(self, output: Term, inputs: Sequence[int]) -> list[Term]:
        """Return the derivatives of one term with respect to the nodes `inputs`, in reverse mode."""
        zero, nodes = output.convert_operand(0), self._list_dependent_nodes([output], inputs)
        adjoints = dict.fromkeys([*inputs, *nodes], zero) | {output.node: output.convert_operand(1)}
        for node in reversed(nodes):
            for position, operand in enumerate(self._graph.definitions[node][1]):
                if operand in adjoints:
                    adjoints[operand] = adjoints[operand] + self._apply_chain_rule(
                        node, position, adjoints[node]
                    )
        return [adjoints[node] for node in inputs]

    def add_jacobian(self, outputs: Sequence[Term], inputs: Sequence[int]) -> list[dict[int, Term]]:
        """Return the derivatives of each term by index in `inputs`, in forward mode. Zeros are omitted."""
        derivatives = {node: {index: outputs[0].convert_operand(1)} for index, node in enumerate(inputs)}
        for node in self._list_dependent_nodes(outputs, inputs):
            row = derivatives[node] = {}
            for position, operand in enumerate(self._graph.definitions[node][1]):
                if operand not in derivatives:
                    continue
                if not row and self._get_partial_derivative(node, position).constant == 1:  # as in a long sum
                    row.update(derivatives[operand])
                    continue
                for index, derivative in derivatives[operand].items():
                    term = self._apply_chain_rule(node, position, derivative)
                    row[index] = row[index] + term if index in row else term
        return [derivatives.get(output.node, {}) for output in outputs]

    def _list_dependent_nodes(self, outputs: Sequence[Term], inputs: Collection[int]) -> list[int]:
        """Return the operations on a path from `inputs` to `outputs`, in the order of evaluation."""
        dependent, definitions = set(inputs), self._graph.definitions
        for node in sorted(self._graph.find_required_nodes(output.node for output in outputs)):
            if node in definitions and not dependent.isdisjoint(definitions[node][1]):
                dependent.add(node)
        return sorted(dependent.difference(inputs))

    def _apply_chain_rule(self, node: int, position: int, factor: Term) -> Term:
        return factor.apply_operation(CHAIN_PRODUCT, self._get_partial_derivative(node, position), factor)

    def _add_partial_derivative(self, node: int, position: int) -> Term:
        operation, operand_nodes = self._graph.definitions[node]
        result, *operands = (Term(self._graph, term_node) for term_node in (node, *operand_nodes))
        self.has_kinks |= operation.ufunc in (np.absolute, np.maximum, np.minimum)
        if rules := _PARTIAL_DERIVATIVES.get(operation.ufunc):
            return result.convert_operand(rules[position](result, *operands))
        arguments = [
            argument
            for index, operand in enumerate(operands)
            for argument in (operand, result.convert_operand(index == position))
        ]
        derivative: Any = operation.differentiate(result, *arguments)
        return result.convert_operand(derivative)
