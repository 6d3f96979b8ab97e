"""The rank of P at a sequence of times, and the quantities that indicate a rank loss between them."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.time_series import ValueAndDerivative, replace_by_identity

MIN_NORM = 1e-60
MAX_CONDITION = 1e12


class Singularity(NamedTuple):
    """A singular point between two samples."""

    t: float
    entry_name: str | None
    """The entry that has a pole, or None if P loses rank."""


class SingularityCheck:
    """The check of P, before any reduction, at a sequence of times. Attributes are indexed by offset.

    P is out of range at `invalid_offsets`. Its volume is the product of its singular values: |det P| for a
    square P. A rotation leaves the volume unchanged, and a rank loss makes it 0 for every shape.
    """

    def __init__(self, operator_name: str, P: ValueAndDerivative, invalid_offsets: Collection[int]) -> None:
        self._operator_name = operator_name
        self.P, self._invalid_offsets = P, invalid_offsets
        valid_P = replace_by_identity(P.value, invalid_offsets)
        self._singular_values: FloatArray = np.linalg.svd(valid_P, compute_uv=False)
        self.faults = self._find_rank_faults()
        is_square = valid_P.shape[1] == valid_P.shape[2]
        self.determinant_signs: list[float] = (
            np.linalg.slogdet(valid_P).sign.tolist() if is_square else [1.0] * len(valid_P)
        )
        self.min_singular_values: list[float] = self._singular_values[:, -1].tolist()
        self.derivative_norms: list[float] = np.linalg.matrix_norm(P.derivative).tolist()

    @cached_property
    def log_volumes(self) -> ValueAndDerivative:
        """The derivative is tr(P⁺ Ṗ). The value is −∞ where P is singular, and NaN where it is invalid."""
        with np.errstate(all="ignore"):
            values = np.log(self._singular_values).sum(axis=1)
            derivatives = np.linalg.trace(self._relative_derivatives)
        values[list(self.faults)], values[list(self._invalid_offsets)] = -np.inf, np.nan
        return ValueAndDerivative(values, derivatives)

    def estimate_relative_speed(self, offset: int) -> float:
        """Return ‖(P⁺ Ṗ)⁴‖_F^¼, a bound on the spectral radius that grows little with the dimension."""
        with np.errstate(all="ignore"):
            return float(
                np.linalg.norm(np.linalg.matrix_power(self._relative_derivatives[offset], 4)) ** 0.25
            )

    @cached_property
    def _relative_derivatives(self) -> FloatArray:
        """P⁺ Ṗ, or that of Pᵀ if P is wide."""
        P, dP = replace_by_identity(self.P.value, {*self._invalid_offsets, *self.faults}), self.P.derivative
        if P.shape[1] < P.shape[2]:
            P, dP = P.mT, dP.mT
        if P.shape[1] > P.shape[2]:
            U, P = np.linalg.qr(P)
            dP = U.mT @ dP
        return np.asarray(np.linalg.solve(P, dP), np.float64)

    def _find_rank_faults(self) -> dict[int, str]:
        norms = np.hypot.reduce(self._singular_values, axis=1)
        conditions = norms / self._singular_values[:, -1]
        return {
            offset: f"{self._operator_name} is singular: "
            + (
                f"its norm is {norms[offset]:.3g}, below {MIN_NORM:g}"
                if norms[offset] < MIN_NORM
                else f"its condition number is {conditions[offset]:.3g}, above {MAX_CONDITION:g}"
            )
            for offset in np.flatnonzero((norms < MIN_NORM) | (conditions > MAX_CONDITION)).tolist()
        }


type CheckedSample = tuple[SingularityCheck, int]
"""The check of a sample's block, and the sample's offset in it."""


def describe_interval_fault(
    operator_name: str,
    period: float,
    start: CheckedSample,
    end: CheckedSample,
    singularity: Singularity | None,
) -> str | None:
    """Describe `singularity`, or else a sign change of the determinant, which a jump can also cause."""
    has_sign_change = start[0].determinant_signs[start[1]] != end[0].determinant_signs[end[1]]
    sign_note = ": its determinant changes sign" if has_sign_change else ""
    if singularity is None:
        return f"{operator_name} passes through a singular matrix or a pole{sign_note}" if sign_note else None
    time = f"t = {round(singularity.t, 2 - math.floor(math.log10(period))):.14g}"
    if singularity.entry_name:
        return f"{singularity.entry_name} has a pole at {time}"
    return f"{operator_name} is singular at {time}{sign_note}"
