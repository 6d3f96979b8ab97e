"""Bounds on the difference between the samples that two machines compute, for a block of samples."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.forms import Form, LinearSystem
from dcm.znn.equation.pseudoinverse import ErrorTerm, list_error_terms, solve_system, sum_error_terms
from dcm.znn.equation.time_series import ValueAndDerivative, replace_by_identity

_FACTORIZATION_ERROR = 16 * np.finfo(np.float64).eps


class SampleErrors(NamedTuple):
    """Bounds on the Frobenius norms of the errors in the matrices of a `Sample`."""

    P: float
    Q: float
    dP: float
    dQ: float


class MetricErrors(NamedTuple):
    """With e the reported error of X, its rounding error is at most `per_X`·‖X‖ + `per_error`·e + `constant`.

    That excludes the rounding of the product with X. `truth` bounds the error in the known solution.
    """

    per_X: float
    per_error: float
    constant: float
    truth: float


class RoundingBlock:
    """`sample_errors` and `metric_errors` are indexed by offset. An unknown bound is infinite.

    `matrix_errors` has an entrywise bound for each of `matrices`. `scale` is that of the preconditioner.
    """

    def __init__(
        self,
        form: Form,
        matrices: Mapping[str, ValueAndDerivative],
        matrix_errors: Mapping[str, ValueAndDerivative],
        faulty_offsets: Collection[int],
        scale: float | None,
    ) -> None:
        self._scale = scale or 1.0
        with np.errstate(all="ignore"):
            P, Q = form.convert_to_linear(*(matrices[name] for name in form.matrix_names))
            P = ValueAndDerivative(replace_by_identity(P.value, faulty_offsets), P.derivative)
            P_errors, Q_errors = _convert_errors(form, matrix_errors)
            P_error, dP_error, Q_error, dQ_error = map(_compute_norms, (*P_errors, *Q_errors))
            zeros = np.zeros(len(P.value))
            sample_errors = [P_error, Q_error, dP_error, dQ_error]
            if scale is not None:
                self._error_terms = list_error_terms(P, Q, P_errors, Q_errors)
                X_error, dX_error = map(_compute_norms, sum_error_terms(self._error_terms))
                sample_errors = [zeros, scale * X_error, zeros, scale * dX_error]

            range_angle, constant = zeros, Q_error
            if P.value.shape[1] > P.value.shape[2]:
                # The error of a tall system is the projection of P X − Q on the range of P, which rotates.
                singular_values = np.linalg.svd(P.value, compute_uv=False)
                perturbation = P_error + _FACTORIZATION_ERROR * _compute_norms(P.value)
                X = solve_system(P, Q).value
                range_angle = perturbation / singular_values[:, -1]
                residual_norm = _compute_norms(Q.value - P.value @ X)
                constant = Q_error + range_angle * residual_norm + perturbation * _compute_norms(X)
            truth_error = _compute_norms(matrix_errors["truth"].value) if "truth" in matrices else zeros

        self.sample_errors = list(map(SampleErrors._make, _convert_to_rows(sample_errors)))
        self.metric_errors = list(
            map(MetricErrors._make, _convert_to_rows([P_error, range_angle, constant, truth_error]))
        )

    def compute_weighted_errors(self, offset: int, weight: FloatArray) -> SampleErrors:
        """Return `sample_errors[offset]` for the product of `weight` and a preconditioned sample."""
        selection = slice(offset, offset + 1)
        with np.errstate(all="ignore"):
            terms = [
                ErrorTerm(
                    ValueAndDerivative(*(weight @ array[selection] for array in factor)),
                    ValueAndDerivative(*(array[selection] for array in bounds)),
                )
                for factor, bounds in self._error_terms
            ]
            ((X_error, dX_error),) = _convert_to_rows(list(map(_compute_norms, sum_error_terms(terms))))
        return SampleErrors(0.0, self._scale * X_error, 0.0, self._scale * dX_error)


def _convert_errors(form: Form, matrix_errors: Mapping[str, ValueAndDerivative]) -> LinearSystem:
    """A conversion only copies, adds and negates entries.

    Subtracting its result for zeros removes constant terms.
    """
    errors = [matrix_errors[name] for name in form.matrix_names]
    zeros = [ValueAndDerivative(*map(np.zeros_like, matrix)) for matrix in errors]
    P_errors, Q_errors = (
        ValueAndDerivative(*map(np.abs, map(np.subtract, converted, constant, strict=True)))
        for converted, constant in zip(
            form.convert_to_linear(*errors), form.convert_to_linear(*zeros), strict=True
        )
    )
    return P_errors, Q_errors


def _compute_norms(matrices: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.norm(matrices, axis=(1, 2)), np.float64)


def _convert_to_rows(columns: list[FloatArray]) -> list[list[float]]:
    table = np.transpose(columns)
    rows: list[list[float]] = np.where(np.isnan(table), np.inf, table).tolist()
    return rows
