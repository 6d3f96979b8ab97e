"""What one sample defines: the reference R, the norms of the region, and the tolerances on both.

These values depend on the machine's rounding, so a record uses them only as an aggregator reported them.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import Equation, Sample, compute_linear_residual
from dcm.znn.norms import compute_norm, compute_norms
from dcm.znn.step_system import ROUNDING_TOLERANCE

_MAX_REFERENCE_ENTRY = 1e150
"""It replaces an R that overflows. The reports then stay finite, and the run stops as diverged."""


def _compute_scaled_norms(matrices: FloatArray) -> FloatArray:
    """Like `compute_norms`, without overflow or underflow of the squares."""
    scales = abs(matrices).max(axis=(1, 2), initial=np.finfo(np.float64).tiny)
    norms: FloatArray = scales * compute_norms(matrices / scales[:, None, None])
    return norms


@dataclass(frozen=True)
class RegionNorm:
    """‖W P ·‖, with the P of the square system at sample `index`. W is `weight`, or else the identity."""

    equation: Equation
    index: int
    weight: FloatArray | None = None

    def measure_offsets(self, offsets: FloatArray) -> FloatArray:
        """Return ‖W P D‖ for each D of a stack."""
        return self._measure(self._sample.P @ offsets)

    def measure_residuals(self, candidates: FloatArray) -> FloatArray:
        """Return ‖W (P C − Q)‖ for each C of a stack."""
        return self._measure(compute_linear_residual(self._sample.P, self._sample.Q, candidates))

    def bound_offset_rounding(self, offsets: FloatArray) -> FloatArray:
        """Bound the difference between two machines in `measure_offsets`."""
        return self._matrix_errors[0] * _compute_scaled_norms(offsets)

    def bound_residual_rounding(self, candidates: FloatArray) -> FloatArray:
        """Bound the difference between two machines in `measure_residuals`."""
        return self.bound_offset_rounding(candidates) + self._matrix_errors[1]

    def bound_reference_rounding(self, solution: FloatArray, reference: FloatArray) -> float:
        """Bound the distance between two machines' R, from P R = Q + τ (Q̇ − Ṗ X*) and X* = `solution`."""
        _, P, _, dP, _ = self._sample
        _, _, dP_error, dQ_error = self._matrix_errors
        solution_error, reference_error = self.bound_residual_rounding(np.array([solution, reference]))
        amplification = compute_norm(dP) * compute_norm(np.linalg.inv(P))
        rate_error = dQ_error + dP_error * compute_norm(solution) + amplification * solution_error
        return float(solution_error + reference_error + self.equation.period * rate_error)

    @cached_property
    def _sample(self) -> Sample:
        return self.equation.get_sample(self.index)

    @cached_property
    def _matrix_errors(self) -> list[float]:
        """Bounds on the errors in W P, W Q, W Ṗ and W Q̇.

        An unknown bound counts as 0: an infinite tolerance would let an aggregator report any value.
        """
        factor = ROUNDING_TOLERANCE
        if self.weight is not None:
            original_error = _replace_unknown(self.equation.bound_metric_errors(self.index).per_X)
            factor = factor * compute_norm(self.weight) + original_error / self._sample.P[0, 0]
        errors = self.equation.bound_sample_errors(self.index, self.weight)
        return [
            factor * compute_norm(matrix) + _replace_unknown(error)
            for matrix, error in zip(self._sample[1:], errors, strict=True)
        ]

    def _measure(self, residuals: FloatArray) -> FloatArray:
        return _compute_scaled_norms(residuals if self.weight is None else self.weight @ residuals)


def _replace_unknown(bound: float) -> float:
    return bound if math.isfinite(bound) else 0.0


def list_region_norms(equation: Equation, index: int) -> list[RegionNorm]:
    """Return the norm of the square system and, if that is s X = s P⁺ Q, also that of the original P.

    The first bounds X itself, even in the null space of a wide P. The second bounds the reported error.
    """
    norms = [RegionNorm(equation, index)]
    if scale := equation.preconditioner_scale:
        norms.append(RegionNorm(equation, index, equation.get_linear_system(index)[0] / scale))
    return norms


def compute_reference(equation: Equation, index: int) -> tuple[FloatArray, FloatArray]:
    """Return X* = P⁻¹ Q, and R = X* + τ P⁻¹ (Q̇ − Ṗ X*)."""
    _, P, Q, dP, dQ = equation.get_sample(index)
    solution = np.linalg.solve(P, Q)
    with np.errstate(all="ignore"):
        reference = solution + equation.period * np.linalg.solve(P, dQ - dP @ solution)
    if not abs(reference).max() <= _MAX_REFERENCE_ENTRY:
        reference = np.full(Q.shape, _MAX_REFERENCE_ENTRY)
    return solution, reference
