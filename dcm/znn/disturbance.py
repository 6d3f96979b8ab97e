"""`equation.disturbance`: the d(t) in the design formula Ė = −γ F(E) + d(t)."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from dcm.errors import InputError
from dcm.znn.equation.expression_graph import ExpressionEvaluator
from dcm.znn.equation.parser import ExpressionParser
from dcm.znn.equation.reproducible_evaluation import evaluate_reproducibly

MAX_DISTURBANCE = 1e50
"""The limit on the norm that it adds to b in a round. It keeps an honest step far from overflow."""


def compile_disturbance(
    equation_table: Mapping[str, Any], period: float, is_complex: bool
) -> Callable[[float], complex] | None:
    """Return τ d(t). It has the same bits on every machine, so it adds nothing to the tolerances.

    It is a float unless the expression is complex, which requires an equation that `is_complex`.
    """
    if (entry := equation_table.get("disturbance")) in (None, 0):
        return None
    if not isinstance(entry, str):
        return lambda _: period * entry
    terms, variables = equation_table.get("define") or {}, equation_table.get("variables", ())
    parser = ExpressionParser(terms, variables, allow_complex=True)
    ((node,),), graph = parser.parse_matrix("equation.disturbance", ((entry,),)), parser.graph
    if not (isinstance(node, int) or is_complex):
        raise InputError("equation.disturbance is complex: it must be real, as the equation is")
    part_nodes = [node] if isinstance(node, int) else [node.real.node, node.imag.node]
    if not graph.find_required_nodes(part_nodes).isdisjoint(graph.variables):
        raise InputError("equation.disturbance depends on a variable: it may depend only on t")
    evaluator = ExpressionEvaluator(graph, {"disturbance": [part_nodes]})

    @lru_cache(4)
    def compute_increment(t: float) -> complex:
        parts = [period * part for part in evaluate_reproducibly(evaluator, "disturbance", t)[0].tolist()]
        return complex(*parts) if len(parts) == 2 else float(parts[0])

    return compute_increment
