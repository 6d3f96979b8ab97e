"""Format 1's square systems, which its audits need: QR reductions that preserve the condition number."""

import numpy as np

from dcm.znn.equation.forms import LinearSystem
from dcm.znn.equation.preconditioning import SquareSystem
from dcm.znn.equation.time_series import ValueAndDerivative, multiply_matrices, transpose_matrix


def reduce_to_square(P: ValueAndDerivative, Q: ValueAndDerivative) -> SquareSystem:
    """P must be finite and of full rank at every time."""
    _, row_count, column_count = P.value.shape
    if row_count > column_count:
        R, reduced_Q = _reduce_tall_system(P, Q)
        return SquareSystem(R, reduced_Q, R.value, reduced_Q.value)
    square_P, square_Q = _reduce_wide_system(P, Q) if row_count < column_count else (P, Q)
    return SquareSystem(square_P, square_Q, P.value, Q.value)


def _reduce_tall_system(P: ValueAndDerivative, Q: ValueAndDerivative) -> LinearSystem:
    """Least squares: with P = U R, the system is R X = Uᵀ Q. The norm of its residual is ‖P (X − X*)‖."""
    U, R = _factorize_qr(P)
    return R, multiply_matrices(transpose_matrix(U), Q)


def _reduce_wide_system(P: ValueAndDerivative, Q: ValueAndDerivative) -> LinearSystem:
    """Minimum norm: with Pᵀ = U R, the system is (U P + s (I − U Uᵀ)) X = U Q.

    Its solution satisfies P X = Q and has no component in the null space of P. The weight s is the root
    mean square of the singular values of P, which preserves the condition number.
    """
    _, row_count, column_count = P.value.shape
    U, _ = _factorize_qr(transpose_matrix(P))
    UP, UUt = multiply_matrices(U, P), multiply_matrices(U, transpose_matrix(U))
    null_projector = np.eye(column_count) - UUt.value
    s = np.sqrt((P.value**2).sum(axis=(1, 2), keepdims=True) / row_count)
    ds = (P.value * P.derivative).sum(axis=(1, 2), keepdims=True) / (row_count * s)
    square_P = ValueAndDerivative(
        UP.value + s * null_projector, UP.derivative + ds * null_projector - s * UUt.derivative
    )
    return square_P, multiply_matrices(U, Q)


def _factorize_qr(P: ValueAndDerivative) -> tuple[ValueAndDerivative, ValueAndDerivative]:
    """Derivatives follow from Ṗ R⁻¹ = U̇ + U Ṙ R⁻¹, with Uᵀ U̇ skew-symmetric and Ṙ R⁻¹ upper triangular."""
    U, R = np.linalg.qr(P.value)
    signs = np.sign(np.diagonal(R, axis1=1, axis2=2))
    U, R = U * signs[:, None, :], R * signs[:, :, None]
    dP_R_inverse = P.derivative @ np.linalg.inv(R)
    projected = U.mT @ dP_R_inverse
    dR_R_inverse = np.triu(projected) + np.tril(projected, -1).mT
    return ValueAndDerivative(U, dP_R_inverse - U @ dR_R_inverse), ValueAndDerivative(R, dR_R_inverse @ R)
