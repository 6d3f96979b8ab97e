"""Weightings, applied across groups: `weighting(residuals, scores, *, parameters) -> shares`.

Group j's residual R_j is that of its previous candidate at the sample that followed it, and its score is
G_j = ‖R_j‖. Only groups that have a score are passed, and the shares are normalized to sum to one.

Aggregators vote on bytes, so a weighting may use only operations that round identically on every machine:
+, −, ×, ÷, sqrt and math.fsum. BLAS (`@`, numpy.linalg) and the other libm functions do not.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from dcm.numerics.array_types import FloatArray
from dcm.registry import weighting
from dcm.znn.norms import compute_inner_product


@weighting
def equal(residuals: Sequence[FloatArray], scores: Sequence[float]) -> Sequence[float]:
    return [1.0] * len(scores)


@weighting
def inverse_error(residuals: Sequence[FloatArray], scores: Sequence[float]) -> Sequence[float]:
    """The paper's DHI: W_j ∝ 1/G_j. Groups with G = 0 share all the weight."""
    min_score = min(scores)
    return [1.0 if score == min_score else min_score / score for score in scores]


@weighting
def least_squares(
    residuals: Sequence[FloatArray],
    scores: Sequence[float],
    *,
    ridge: Annotated[float, Field(ge=1e-9, le=1e9)] = 0.01,
) -> Sequence[float]:
    """The W ≥ 0 with ΣW = 1 that minimizes ‖Σ W_j R_j‖² + ridge · Σ (W_j G_j)².

    In the variables u_j = W_j G_j, the matrix H of this quadratic form holds the cosines between the
    residuals, plus `ridge` on the diagonal, independent of their scale. The minimizer is proportional to
    that of ½ uᵀHu − Σ u_j/G_j over u ≥ 0.
    """
    inverse_scores = inverse_error(residuals, scores)
    if min(scores) == 0:
        return inverse_scores
    unit_residuals = [residual / score for residual, score in zip(residuals, scores, strict=True)]
    indices = range(len(unit_residuals))
    cosines = {
        (i, j): compute_inner_product(unit_residuals[i], unit_residuals[j]) for i in indices for j in range(i)
    }
    H = [[1 + ridge if i == j else cosines[max(i, j), min(i, j)] for j in indices] for i in indices]
    minimizer = _minimize_non_negative_quadratic(H, inverse_scores)
    return [u * inverse_score for u, inverse_score in zip(minimizer, inverse_scores, strict=True)]


def _minimize_non_negative_quadratic(H: Sequence[Sequence[float]], c: Sequence[float]) -> list[float]:
    """Minimize ½ uᵀHu − cᵀu over u ≥ 0, for a positive definite H, by Murty's least-index pivoting."""
    size = len(c)
    free_indices = list(range(size))
    # The method terminates in exact arithmetic. The iteration limit guards against cycling due to rounding.
    for _ in range(50 * size):
        free_values = _solve_augmented_system(
            [[*(H[i][j] for j in free_indices), c[i]] for i in free_indices]
        )
        u = [free_values[free_indices.index(i)] if i in free_indices else 0.0 for i in range(size)]
        gradient = [math.fsum(H[i][j] * u[j] for j in free_indices) - c[i] for i in range(size)]
        infeasible_indices = [i for i in range(size) if (u[i] if i in free_indices else gradient[i]) < 0]
        if not infeasible_indices:
            break
        free_indices = sorted({*free_indices} ^ {infeasible_indices[0]})
    return [max(value, 0.0) for value in u]


def _solve_augmented_system(rows: list[list[float]]) -> list[float]:
    """Gauss-Jordan elimination of [H | c]. A positive definite H needs no pivoting."""
    for i in range(len(rows)):
        pivot_row = rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for j, row in enumerate(rows):
            if j != i:
                rows[j] = [entry - row[i] * pivot for entry, pivot in zip(row, pivot_row, strict=True)]
    return [row[-1] for row in rows]
