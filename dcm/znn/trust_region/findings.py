"""The computation and the verification of one round's RegionFindings."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dcm.consensus.computation import ValidationStage
from dcm.errors import ProtocolViolation
from dcm.messages.serialization import pack_matrix, unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import Equation
from dcm.znn.screening_report import RegionFindings
from dcm.znn.trust_region.geometry import compute_reference, list_region_norms
from dcm.znn.trust_region.history import RegionHistory


class TrustRegion:
    """The region of the round with sample `index`. `candidates` is the stack of a group's accepted X + θ."""

    def __init__(self, equation: Equation, index: int, history: RegionHistory, radius: float) -> None:
        self._history, self._radius = history, radius
        self._norms = list_region_norms(equation, index)
        self._solution, self._reference = compute_reference(equation, index)
        stacks = [group.candidates for group in history.unscored.values()]
        self._unscored = np.concatenate(stacks) if stacks else np.empty((0, *self._reference.shape))

    def compute_findings(self, candidates: FloatArray) -> RegionFindings:
        errors, offsets = self._reference_errors, candidates - self._reference
        factors = self._compute_factors(errors, [norm.measure_offsets(offsets) for norm in self._norms])
        return RegionFindings(
            pack_matrix(self._reference), errors, self._residual_norms, tuple(factors.tolist())
        )

    def verify_findings(
        self, findings: RegionFindings, candidates: FloatArray, stage: ValidationStage
    ) -> None:
        """Each check takes the values before it as reported, so that the tolerances do not compound."""
        if findings == self.compute_findings(candidates):
            return
        margin, norms = 2.0**stage, self._norms
        reference = unpack_matrix(findings.reference, self._reference.shape)
        with np.errstate(all="ignore"):
            if reference is None or not all(
                norm.measure_offsets((reference - self._reference)[None])[0]
                <= margin * norm.bound_reference_rounding(self._solution, self._reference)
                for norm in norms
            ):
                raise ProtocolViolation("step", "the reported reference does not follow from the sample")

        previous = self._history.reference
        error_bounds = [
            0.0 if previous is None else norm.bound_residual_rounding(previous[None])[0] for norm in norms
        ]
        if not _are_close(findings.reference_errors, self._reference_errors, margin * np.array(error_bounds)):
            raise ProtocolViolation("residual", "the reported error is not that of the last reference")
        residual_bounds = margin * norms[0].bound_residual_rounding(self._unscored)
        if not _are_close(findings.residual_norms, self._residual_norms, residual_bounds):
            raise ProtocolViolation("residual", "the reported residuals are not those of the last candidates")

        offsets = candidates - reference
        distances = np.array([norm.measure_offsets(offsets) for norm in norms])
        distance_bounds = margin * np.array([norm.bound_offset_rounding(offsets) for norm in norms])
        lower, upper = (
            self._compute_factors(findings.reference_errors, list(distances + sign * distance_bounds))
            for sign in (1, -1)
        )
        if not _are_between(findings.projection_factors, lower, upper):
            raise ProtocolViolation("step", "the reported factors do not project the steps onto the region")

    @cached_property
    def _reference_errors(self) -> tuple[float, ...]:
        if (previous := self._history.reference) is None:
            return (0.0,) * len(self._norms)
        return tuple(float(norm.measure_residuals(previous[None])[0]) for norm in self._norms)

    @cached_property
    def _residual_norms(self) -> tuple[float, ...]:
        return tuple(self._norms[0].measure_residuals(self._unscored).tolist())

    def _compute_factors(
        self, errors: Sequence[float], distances_by_norm: Sequence[FloatArray]
    ) -> FloatArray:
        """Return for each candidate the largest α ≤ 1 with α · distance ≤ ρ in every norm."""
        radii = self._history.compute_radii(self._radius, errors)[:, None]
        distances = np.array(distances_by_norm)
        factors = np.divide(radii, distances, out=np.ones_like(distances), where=distances > radii)
        return np.asarray(factors.min(axis=0))


def _are_close(norms: Sequence[float], expected: Sequence[float], tolerances: FloatArray) -> bool:
    return _are_between(norms, np.maximum(np.subtract(expected, tolerances), 0), np.add(expected, tolerances))


def _are_between(values: Sequence[float], lower: FloatArray, upper: FloatArray) -> bool:
    return len(values) == len(lower) and bool(((lower <= values) & (values <= upper)).all())
