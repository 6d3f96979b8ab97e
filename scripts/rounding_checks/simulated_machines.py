"""Gives every equation that is built, and so every isolated node and the auditor, its own rounding."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast
from unittest.mock import patch

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import EquationSettings
from dcm.znn.equation.expression_graph import ExpressionEvaluator
from dcm.znn.equation.operations import Operation


def perturb_evaluator(evaluator: ExpressionEvaluator, rng: np.random.Generator) -> ExpressionEvaluator:
    """Return a copy in which each libm function and its derivative are off by −1, 0 or 1 ulp."""
    multiplier = rng.integers(2**63, dtype=np.uint64) * np.uint64(2) + np.uint64(1)

    def perturb_function(function: Callable[..., FloatArray]) -> Callable[..., FloatArray]:
        def evaluate(*arguments: FloatArray) -> FloatArray:
            result = np.asarray(function(*arguments))
            choices = (np.multiply(result.view(np.uint64), multiplier) >> np.uint64(32)) % np.uint64(3)
            targets = np.array([-np.inf, 0, np.inf])[choices]
            return np.where((targets == 0) | (result == 0), result, np.nextafter(result, targets))

        return evaluate

    def perturb_operation(operation: Operation) -> Operation:
        if operation.is_reproducible:
            return operation
        ufunc = cast(np.ufunc, perturb_function(operation.ufunc))
        return operation._replace(ufunc=ufunc, differentiate=perturb_function(operation.differentiate))

    graph = copy.copy(evaluator.graph)
    graph.batches = {(depth, perturb_operation(op)): nodes for (depth, op), nodes in graph.batches.items()}
    graph.constants = dict(graph.constants)
    for node, (operation, operands) in graph.inexact_constants.items():
        arguments = (graph.constants[operand] for operand in operands)
        graph.constants[node] = float(perturb_operation(operation).ufunc(*arguments))
    entry_nodes = {name: nodes.tolist() for name, nodes in evaluator.entry_nodes.items()}
    return ExpressionEvaluator(graph, entry_nodes, evaluator.is_complex)


@contextmanager
def simulate_machines(rng: np.random.Generator) -> Iterator[None]:
    """Also changes the rounding of each LAPACK call by a random scale, and the signs of the QR factors."""
    compile_expressions, solve, qr = EquationSettings.compile_expressions, np.linalg.solve, np.linalg.qr

    def solve_scaled(A: FloatArray, B: FloatArray) -> Any:
        scale = rng.uniform(1, 2)
        return solve(scale * A, scale * B)

    def factorize_scaled(A: FloatArray) -> tuple[FloatArray, FloatArray]:
        scale, signs = rng.uniform(1, 2), rng.choice(np.array([-1.0, 1.0]), A.shape[-1:])
        U, R = qr(scale * A)
        return U * signs, R * signs[:, None] / scale

    with (
        patch.object(
            EquationSettings,
            "compile_expressions",
            lambda settings, **options: perturb_evaluator(compile_expressions(settings, **options), rng),
        ),
        patch.multiple(np.linalg, solve=solve_scaled, qr=factorize_scaled),
    ):
        yield
