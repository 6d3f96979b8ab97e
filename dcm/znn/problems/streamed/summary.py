"""The fields that a stream adds to summary.json. Each is present only if it is not 0."""

from collections.abc import Mapping
from typing import Any, TypedDict

_MAX_MAE_RATIO = 1.25
"""`mae` and `on_time_mae` may differ by this factor without a warning."""


class StreamSummary(TypedDict, total=False):
    unusable_samples: int
    """The signed samples that were malformed, singular or too early."""
    sample_gaps: int
    """The intervals of more than 1.5 periods between usable samples."""
    on_time_mae: float
    """The `mae` of the solutions whose next sample came one period later. Absent if all or none did."""
    mistimed_samples: int
    """The samples of the steady state that came more or less than one period after the last."""
    singular_crossings: int
    """The intervals over which the determinant of P changes sign."""


def _describe_mistimed_samples(summary: Mapping[str, Any]) -> str | None:
    """Return why `mae` misstates the error of the predictions, if it does."""
    if not (mistimed_count := summary.get("mistimed_samples")):
        return None
    if (on_time_mae := summary.get("on_time_mae")) is None:
        advice = "check that period is the usual interval between samples"
    elif max(summary["mae"], on_time_mae) > _MAX_MAE_RATIO * min(summary["mae"], on_time_mae):
        advice = f"on the other samples, the mean error is {on_time_mae:.3g}"
    else:
        return None
    return (
        f"{mistimed_count:,} of the samples did not come one period after the last, so mae is not the error "
        f"of the predictions for t + period: {advice}"
    )


def list_stream_warnings(summary: Mapping[str, Any], has_steady_state_start: bool) -> list[str]:
    warnings = []
    if crossing_count := summary.get("singular_crossings"):
        warnings.append(
            f"the equation passed through a singular matrix or a pole in {crossing_count:,} of the intervals "
            "between samples: the solutions near them are unreliable"
        )
    if 2 * (gap_count := summary.get("sample_gaps", 0)) > summary.get("rounds", 0):
        warnings.append(
            f"{gap_count:,} samples came more than 1.5 periods after the last, and each solution predicts "
            "only one period ahead: check period, and that t is in seconds"
        )
    elif description := _describe_mistimed_samples(summary):
        warnings.append(description)
    if unusable_count := summary.get("unusable_samples"):
        warnings.append(f"{unusable_count:,} of the signed samples were unusable")
    if "stream_ending" in summary and summary.get("status") == "complete" and "mae" not in summary:
        warnings.append(
            "the stream has no steady-state error: it ended before a sample could test a solution"
            + " from steady_state_start on" * has_steady_state_start
        )
    return warnings
