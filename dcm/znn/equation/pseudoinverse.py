"""X = P⁺ Q and its derivative for a P of full rank and any shape, and a bound on their rounding errors.

X is the least-squares solution if P is tall, and the minimum-norm solution if P is wide. The formulas need no
basis of a null space, and the signs of the QR factors cancel in them.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.time_series import ValueAndDerivative, multiply_matrices, transpose_matrix

_BACKWARD_ERROR = 4 * np.finfo(np.float64).eps
"""Of each entry, relative to the norm of its column in the factorized matrix."""


class ErrorTerm(NamedTuple):
    """An error L v, where L is `factor` and the entries of v are at most `bounds` in magnitude."""

    factor: ValueAndDerivative
    bounds: ValueAndDerivative


def solve_system(P: ValueAndDerivative, Q: ValueAndDerivative) -> ValueAndDerivative:
    """Every product with P⁺ is a triangular solve: an explicit P⁺ would square the condition number in Ẋ."""
    _, row_count, column_count = P.value.shape
    if row_count == column_count:
        P, Q = _equilibrate_rows(P, Q)
        X = _solve_square(P.value, Q.value)
        return ValueAndDerivative(X, _solve_square(P.value, Q.derivative - P.derivative @ X))
    if row_count > column_count:
        U, R = np.linalg.qr(P.value)
        X, residual = _solve_square(R, U.mT @ Q.value), _project_out(U, Q.value)
        rotation_term = _solve_transposed(R, P.derivative.mT @ residual)
        dX = _solve_square(R, U.mT @ (Q.derivative - P.derivative @ X) + rotation_term)
        return ValueAndDerivative(X, dX)
    U, R = np.linalg.qr(P.value.mT)
    coordinates = _solve_transposed(R, Q.value)
    X = U @ coordinates
    rotation_term = _project_out(U, P.derivative.mT @ _solve_square(R, coordinates))
    return ValueAndDerivative(X, U @ _solve_transposed(R, Q.derivative - P.derivative @ X) + rotation_term)


def list_error_terms(
    P: ValueAndDerivative, Q: ValueAndDerivative, P_errors: ValueAndDerivative, Q_errors: ValueAndDerivative
) -> list[ErrorTerm]:
    """Return the first-order error of `solve_system(P, Q)`, given entrywise bounds on those of P and Q.

    With S = P⁺, δX = S (δQ − δP X) + S Sᵀ δPᵀ (Q − P X) + (I − S P) δPᵀ Sᵀ X, and δẊ is its derivative.
    """
    sample_count, row_count, column_count = P.value.shape
    if row_count == column_count:
        P, Q, P_errors, Q_errors = _equilibrate_rows(P, Q, P_errors, Q_errors)
    X, S = solve_system(P, Q), _compute_pseudoinverse(P)
    P_errors = _add_matrices(P_errors, _bound_backward_error(P, axis=2 if row_count < column_count else 1))
    Q_errors = _add_matrices(Q_errors, _bound_backward_error(Q, axis=1 if row_count > column_count else ()))
    terms = [ErrorTerm(S, _add_matrices(Q_errors, multiply_matrices(P_errors, _compute_abs(X))))]

    def add_rotation_term(factor: ValueAndDerivative, operand: ValueAndDerivative) -> None:
        terms.append(ErrorTerm(factor, multiply_matrices(transpose_matrix(P_errors), _compute_abs(operand))))

    if row_count > column_count:
        residual = _subtract_matrices(Q, multiply_matrices(P, X))
        add_rotation_term(multiply_matrices(S, transpose_matrix(S)), residual)
    elif row_count < column_count:
        identity, multipliers = (
            _create_identity(sample_count, column_count),
            solve_system(transpose_matrix(P), X),
        )
        add_rotation_term(_subtract_matrices(identity, multiply_matrices(S, P)), multipliers)
        # The rounding of the projection of Ṗᵀ Sᵀ X on the null space can have any direction.
        projected = P.derivative.mT @ multipliers.value
        projection_errors = _bound_backward_error(ValueAndDerivative(X.value, projected), axis=1)
        terms.append(ErrorTerm(identity, projection_errors))
    return terms


def sum_error_terms(terms: Sequence[ErrorTerm]) -> ValueAndDerivative:
    """Bound each entry of the total error. The product rule on absolute values bounds the derivative's."""
    return reduce(
        _add_matrices, (multiply_matrices(_compute_abs(factor), bounds) for factor, bounds in terms)
    )


def _equilibrate_rows(P: ValueAndDerivative, *others: ValueAndDerivative) -> list[ValueAndDerivative]:
    """Scale each equation to unit size, so that the error of LU does not depend on the equations' units."""
    scales = np.abs(P.value).max(axis=2, keepdims=True)
    return [ValueAndDerivative(A.value / scales, A.derivative / scales) for A in (P, *others)]


def _compute_pseudoinverse(P: ValueAndDerivative) -> ValueAndDerivative:
    sample_count, row_count, column_count = P.value.shape
    if row_count > column_count:  # (Pᵀ)⁺ needs the smaller identity matrix
        return transpose_matrix(_compute_pseudoinverse(transpose_matrix(P)))
    return solve_system(P, _create_identity(sample_count, row_count))


def _solve_square(A: FloatArray, B: FloatArray) -> FloatArray:
    try:
        return np.linalg.solve(A, B)
    except np.linalg.LinAlgError:  # only for samples after the fault that ends a run
        return np.full(B.shape, np.nan)


def _solve_transposed(R: FloatArray, B: FloatArray) -> FloatArray:
    """Solve Rᵀ Y = B. With the order of rows and columns reversed, LU makes no row exchange."""
    return _solve_square(R.mT[:, ::-1, ::-1], B[:, ::-1])[:, ::-1].copy()


def _project_out(U: FloatArray, B: FloatArray) -> FloatArray:
    """The second projection removes the rounding error that the first leaves in the range of U."""
    for _ in range(2):
        B = B - U @ (U.mT @ B)
    return B


def _bound_backward_error(A: ValueAndDerivative, axis: int | tuple[()]) -> ValueAndDerivative:
    norms = (np.sqrt(np.square(array).sum(axis, keepdims=True)) for array in A)
    return ValueAndDerivative(*(np.broadcast_to(_BACKWARD_ERROR * norm, A.value.shape) for norm in norms))


def _create_identity(sample_count: int, size: int) -> ValueAndDerivative:
    shape = sample_count, size, size
    return ValueAndDerivative(np.broadcast_to(np.eye(size), shape), np.zeros(shape))


def _add_matrices(A: ValueAndDerivative, B: ValueAndDerivative) -> ValueAndDerivative:
    return ValueAndDerivative(A.value + B.value, A.derivative + B.derivative)


def _subtract_matrices(A: ValueAndDerivative, B: ValueAndDerivative) -> ValueAndDerivative:
    return ValueAndDerivative(A.value - B.value, A.derivative - B.derivative)


def _compute_abs(A: ValueAndDerivative) -> ValueAndDerivative:
    return ValueAndDerivative(np.abs(A.value), np.abs(A.derivative))
