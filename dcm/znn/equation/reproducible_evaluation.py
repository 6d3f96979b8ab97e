"""Evaluation of expressions with the same bits on every machine, for a value that enters a record."""

import math
from collections.abc import Sequence

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.expression_graph import TIME_NODE, ExpressionEvaluator
from dcm.znn.equation.operations import Operation

_WORKING_PRECISION = 100


def evaluate_reproducibly(evaluator: ExpressionEvaluator, matrix_name: str, t: float) -> FloatArray:
    """Undefined entries are NaN or infinite. Only the nodes that the matrix depends on are evaluated."""
    graph, entry_nodes = evaluator.graph, evaluator.entry_nodes[matrix_name]
    required_nodes = graph.find_required_nodes(entry_nodes.ravel().tolist()) & graph.definitions.keys()
    values = graph.constants | {TIME_NODE: t}
    with np.errstate(all="ignore"):
        for node in sorted(required_nodes):  # operands have lower numbers than their result
            operation, operands = graph.definitions[node]
            values[node] = _apply_operation(operation, [values[operand] for operand in operands])
    return np.array([[values[node] for node in row] for row in entry_nodes.tolist()])


def _apply_operation(operation: Operation, arguments: Sequence[float]) -> float:
    result = float(operation.ufunc(*arguments))
    if operation.mpmath_name is None or not all(map(math.isfinite, [result, *arguments])):
        return result
    import mpmath

    with mpmath.workprec(_WORKING_PRECISION):
        exact_result = getattr(mpmath, operation.mpmath_name)(*arguments)
    return math.copysign(float(exact_result), result)  # mpmath has no −0, which selects the branch of atan2
