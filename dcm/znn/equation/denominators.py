"""The subexpressions whose zeros can be poles of an expression graph."""

import numpy as np

from dcm.znn.equation.expression_graph import TIME_NODE, ExpressionEvaluator, ExpressionGraph
from dcm.znn.equation.operations import FUNCTIONS, OPERATORS

DENOMINATORS = "denominators"


def compile_denominators(graph: ExpressionGraph) -> ExpressionEvaluator | None:
    """Return an evaluator of the one-row matrix DENOMINATORS, or None if `graph` cannot have a pole."""
    sources = [
        (operation.ufunc, source)
        for (_, operation), rows in graph.batches.items()
        if operation.ufunc in (np.divide, np.power, np.tan, np.arctanh, np.log, np.log2, np.log10)
        for _, *operands in rows
        if (source := operands[1] if operation.ufunc is np.divide else operands[0]) not in graph.constants
        and not (operation.ufunc is np.power and graph.constants.get(operands[1], -1) >= 0)
    ]
    if not sources:
        return None
    subgraph, new_nodes = _extract_subgraph(graph, {source for _, source in sources})
    denominators = {_add_denominator(subgraph, ufunc, new_nodes[source]) for ufunc, source in sources}
    return ExpressionEvaluator(subgraph, {DENOMINATORS: [sorted(denominators)]})


def _add_denominator(graph: ExpressionGraph, ufunc: np.ufunc, operand: int) -> int:
    if ufunc is np.tan:
        return graph.add_operation(FUNCTIONS["cos"], operand)
    if ufunc is np.arctanh:
        square = graph.add_operation(OPERATORS["*"], operand, operand)
        return graph.add_operation(OPERATORS["-"], graph.add_constant(1.0), square)
    return operand


def _extract_subgraph(graph: ExpressionGraph, nodes: set[int]) -> tuple[ExpressionGraph, dict[int, int]]:
    """Copy `nodes` and their dependencies. Return the copy, and its node for each original one."""
    definitions = {
        row[0]: (operation, row[1:]) for (_, operation), rows in graph.batches.items() for row in rows
    }
    required_nodes = set(nodes)
    for node in sorted(definitions, reverse=True):  # an operand precedes its result
        if node in required_nodes:
            required_nodes.update(definitions[node][1])
    subgraph, new_nodes = ExpressionGraph(), {TIME_NODE: TIME_NODE}
    for node in sorted(required_nodes - {TIME_NODE}):
        if node in graph.constants:
            new_nodes[node] = subgraph.add_constant(graph.constants[node])
        else:
            operation, operands = definitions[node]
            new_nodes[node] = subgraph.add_operation(operation, *(new_nodes[operand] for operand in operands))
    return subgraph, new_nodes
