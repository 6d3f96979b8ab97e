"""The findings of a `znn` group report: what the group's aggregator derived from its workers' results."""

from collections.abc import Callable

from dcm.consensus.computation import ValidationStage
from dcm.messages.serialization import WireStruct, pack_matrix, unpack_matrix
from dcm.numerics.array_types import FloatArray

ACCEPTED, MARKED, DROPPED = "a", "m", "d"
DECISION_NAMES = {ACCEPTED: "accepted", MARKED: "marked", DROPPED: "dropped"}


class RegionFindings(WireStruct, frozen=True):
    """Under `trust-region`, the values that depend on rounding. The record follows from them exactly."""

    reference: bytes
    """R."""
    reference_errors: tuple[float, ...]
    """e of the previous round's R, in each norm of the region."""
    residual_norms: tuple[float, ...]
    """r of the previous round's candidates of all groups, so that no absence lets one go unscored."""
    projection_factors: tuple[float, ...]
    """For each accepted result, the α for which R + α (C − R) is its projected candidate."""


class ScreeningReport(WireStruct, frozen=True):
    """One decision character per result and, if any result was accepted, the group's step and residual.

    Under `trust-region`, it has only `decisions` and `region`.
    """

    decisions: str
    step: bytes = b""
    residual: bytes = b""
    """F at the group's previous candidate. It is empty if that candidate is outside the domain of F."""
    shortfall: bytes = b""
    """J θ − r, for a group with anti-windup."""
    model_state: bytes = b""
    screen_state: bytes = b""
    """The next states of the group's model and of the screen. An empty one leaves the state unchanged."""
    region: RegionFindings | None = None
    previous_error: float | None = None
    """In a stream, the error of the last solution on this round's sample."""


def pack_optional_matrix(matrix: FloatArray | None) -> bytes:
    return b"" if matrix is None else pack_matrix(matrix)


def is_within_tolerance(
    packed_matrix: bytes,
    expected: FloatArray | None,
    compute_tolerance: Callable[[], float],
    stage: ValidationStage,
) -> bool:
    """Return whether a reported matrix equals `expected`, up to `compute_tolerance()` in each entry."""
    if packed_matrix == pack_optional_matrix(expected):
        return True
    if expected is None:
        return False
    actual = unpack_matrix(packed_matrix, expected.shape)
    return actual is not None and bool(abs(actual - expected).max() <= 2**stage * compute_tolerance())
