"""A graph of many expressions, evaluated for a vector of times.

Equal subexpressions share one node, so the cost of a term does not depend on how often it is used. Nodes
with the same operation at the same depth are evaluated in one numpy call, so 40,000 entries of the same
structure need only a few calls.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.operation_errors import bound_result_error
from dcm.znn.equation.operations import Operation, find_constant_results
from dcm.znn.equation.time_series import Shape, ValueAndDerivative

MAX_NODES = 2_000_000
TIME_NODE = 0


class ExpressionGraph:
    """Nodes are numbered in insertion order. TIME_NODE is the variable t."""

    def __init__(self) -> None:
        self.depths = [0]
        self.constants: dict[int, float] = {}
        self.inexact_constants: dict[int, tuple[Operation, tuple[int, ...]]] = {}
        """The operation and operands of each folded constant that can differ between machines."""
        self.batches: dict[tuple[int, Operation], list[tuple[int, ...]]] = defaultdict(list)
        """By operand depth and operation: each result node, followed by its operand nodes."""
        self.definitions: dict[int, tuple[Operation, tuple[int, ...]]] = {}
        """The operation and operands of each node in `inexact_constants` or `batches`."""
        self.variables: list[int] = []
        self._nodes_by_key: dict[object, int] = {}

    def add_variable(self) -> int:
        """Add an input other than t. Its depth of 1 keeps operations on it from being folded."""
        self.variables.append(self._add_node(object(), 1))
        return self.variables[-1]

    def find_required_nodes(self, nodes: Iterable[int]) -> set[int]:
        """Return `nodes` and all nodes on which their values depend."""
        required_nodes, pending_nodes = set(), list(nodes)
        while pending_nodes:
            if (node := pending_nodes.pop()) not in required_nodes:
                required_nodes.add(node)
                if node in self.definitions:
                    pending_nodes += self.definitions[node][1]
        return required_nodes

    def add_constant(self, value: float) -> int:
        _check_constant(value)
        if value not in self._nodes_by_key:
            self.constants[self._add_node(value, 0)] = value
        return self._nodes_by_key[value]

    def add_operation(self, operation: Operation, *operands: int) -> int:
        """Return the node of the result. An operation on constants is folded into a constant."""
        key = (operation, operands)
        if key in self._nodes_by_key:
            return self._nodes_by_key[key]
        depth = max([self.depths[operand] for operand in operands])
        if depth == 0 and TIME_NODE not in operands:
            with np.errstate(all="ignore"):
                value = operation.ufunc(*(self.constants[operand] for operand in operands))
            if operation.is_reproducible and self.inexact_constants.keys().isdisjoint(operands):
                return self.add_constant(float(value))
            _check_constant(value)
            node = self._add_node(key, 0)
            self.constants[node], self.inexact_constants[node] = float(value), key
        else:
            node = self._add_node(key, depth + 1)
            self.batches[depth, operation].append((node, *operands))
        self.definitions[node] = key
        return node

    def _add_node(self, key: object, depth: int) -> int:
        node = self._nodes_by_key[key] = len(self.depths)
        if node > MAX_NODES:
            raise InputError(f"the equation exceeds the limit of {MAX_NODES:,} distinct operations")
        self.depths.append(depth)
        return node


def _check_constant(value: float) -> None:
    if not math.isfinite(value):
        raise InputError(f"a constant subexpression is too large or undefined: it evaluates to {value}")


class ExpressionEvaluator:
    """Evaluates named matrices whose entries are nodes of an expression graph.

    With `is_complex`, each entry is two adjacent columns, as in the float64 view of a complex array.
    """

    def __init__(
        self,
        graph: ExpressionGraph,
        entry_nodes: Mapping[str, Sequence[Sequence[int]]],
        is_complex: bool = False,
    ) -> None:
        self.graph, self.is_complex = graph, is_complex
        self.node_count = len(graph.depths)
        self._initial_values = np.zeros((self.node_count, 1))
        self._initial_values[list(graph.constants), 0] = list(graph.constants.values())
        batches_by_depth = sorted(graph.batches.items(), key=lambda batch: batch[0][0])
        self._batches = [(operation, np.array(nodes).T.copy()) for (_, operation), nodes in batches_by_depth]
        self.entry_nodes = {name: np.array(rows) for name, rows in entry_nodes.items()}
        self.shapes: dict[str, Shape] = {
            name: (len(rows), len(rows[0]) // (1 + is_complex)) for name, rows in entry_nodes.items()
        }

    def evaluate_matrices(
        self, times: FloatArray, matrix_names: Iterable[str], detect_constants: bool = True
    ) -> dict[str, ValueAndDerivative]:
        """Evaluate the matrices at `times`. Undefined entries are NaN or infinite, without a warning.

        With `detect_constants`, a locally constant term has the derivative 0 where the chain rule gives 0/0.
        """
        return self._select_matrices(*self._evaluate_nodes(times, detect_constants), matrix_names)

    def evaluate_point(self, t: float, variables: Sequence[float]) -> FloatArray:
        """Return the value of every node."""
        return self._evaluate_nodes(np.array([t]), False, variables)[0][:, 0]

    def bound_errors(
        self, times: FloatArray, matrix_names: Iterable[str], variables: Sequence[float] = ()
    ) -> dict[str, ValueAndDerivative]:
        """Bound the difference between two machines in each entry that `evaluate_matrices` returns."""
        values, derivatives = self._evaluate_nodes(times, True, variables)
        value_errors = np.repeat(self._constant_errors, len(times), axis=1)
        derivative_errors = np.zeros_like(value_errors)
        with np.errstate(all="ignore"):
            for operation, (nodes, *operands) in self._batches:
                arguments = [array[operand] for operand in operands for array in (values, derivatives)]
                errors = [
                    array[operand] for operand in operands for array in (value_errors, derivative_errors)
                ]
                result = values[nodes]
                value_errors[nodes] = result_error = bound_result_error(
                    operation.ufunc, operation.is_reproducible, result, arguments[::2], errors[::2]
                )
                derivative_errors[nodes] = bound_result_error(
                    operation.differentiate,
                    operation.is_reproducible,
                    derivatives[nodes],
                    [result, *arguments],
                    [result_error, *errors],
                )
        return self._select_matrices(value_errors, derivative_errors, matrix_names)

    @cached_property
    def _constant_errors(self) -> FloatArray:
        values, errors = self._initial_values, np.zeros_like(self._initial_values)
        with np.errstate(all="ignore"):
            for node, (operation, operands) in self.graph.inexact_constants.items():
                errors[node] = bound_result_error(
                    operation.ufunc,
                    operation.is_reproducible,
                    values[node],
                    list(values[[*operands]]),
                    list(errors[[*operands]]),
                )
        return errors

    def _evaluate_nodes(
        self, times: FloatArray, detect_constants: bool, variables: Sequence[float] = ()
    ) -> tuple[FloatArray, FloatArray]:
        values = np.repeat(self._initial_values, len(times), axis=1)
        derivatives = np.zeros_like(values)
        values[TIME_NODE], derivatives[TIME_NODE] = times, 1.0
        if variables:
            values[self.graph.variables] = np.array(variables)[:, None]
        with np.errstate(all="ignore"):
            for operation, (nodes, *operands) in self._batches:
                arguments = [array[operand] for operand in operands for array in (values, derivatives)]
                values[nodes] = result = operation.ufunc(*arguments[::2])
                derivatives[nodes] = operation.differentiate(result, *arguments)
            if detect_constants and np.isnan(derivatives).any():
                self._differentiate_with_constants(values, derivatives)
        return values, derivatives

    def _differentiate_with_constants(self, values: FloatArray, derivatives: FloatArray) -> None:
        """Recompute `derivatives` in place, with 0 for each node that is constant from its time onwards."""
        is_constant = np.ones(values.shape, bool)
        is_constant[TIME_NODE] = False
        for operation, (nodes, *operands) in self._batches:
            arguments = [array[operand] for operand in operands for array in (values, derivatives)]
            is_constant[nodes] = find_constant_results(operation, arguments, is_constant[operands])
            rates = operation.differentiate(values[nodes], *arguments)
            derivatives[nodes] = np.where(is_constant[nodes] & np.isnan(rates), 0.0, rates)

    def _select_matrices(
        self, values: FloatArray, derivatives: FloatArray, matrix_names: Iterable[str]
    ) -> dict[str, ValueAndDerivative]:
        return {
            name: ValueAndDerivative(
                values.T.take(self.entry_nodes[name], axis=1),
                derivatives.T.take(self.entry_nodes[name], axis=1),
            )
            for name in matrix_names
        }
