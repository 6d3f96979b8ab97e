"""The stability limits of the built-in models and activations.

With the gains h, c and d of E and of its first and second integral, the characteristic polynomial is
z³ − (3/2 − h) z² + z − 1/2 for `taylor`, and (z − 1)³ + h (z − 1)² + c z (z − 1) + d z² for the others.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dcm.znn.rules.models import complete_integral_gains
from dcm.znn.settings import GAMMA_KEYS, GroupSettings

_FEEDBACK_MODELS = ("znn1", "znn2", "znn3", "znn4", "taylor", "integral", "double-integral")
_DOUBLE_INTEGRAL_LIMIT = "double_integral_gain × (1 − gain) must be below gain × integral_gain"
_OSCILLATION_LIMITS = ("it must be below 1", _DOUBLE_INTEGRAL_LIMIT)
"""At these, complex roots leave the unit circle, so a blend with a model that violates another limit can be
stable. At the others a root passes −1, as it then does in any blend."""


class _Gains(NamedTuple):
    proportional: float
    integral: float = 0.0
    double_integral: float = 0.0


def _get_gains(group: GroupSettings) -> _Gains:
    arguments = group.get_rule_arguments(group.get_rules()[0])
    gain, *integral_gains = (arguments[key] for key in GAMMA_KEYS if key in arguments)
    return _Gains(gain, *complete_integral_gains(gain, *integral_gains))


def _get_gain_limit(group: GroupSettings) -> int:
    return 1 if group.model == "taylor" else 2


def _find_violated_limit(group: GroupSettings, slope: float = 1.0) -> str | None:
    """Apply Jury's conditions, for an activation with this `slope`."""
    if group.model not in _FEEDBACK_MODELS:
        return None
    gain, integral_gain, double_integral_gain = _get_gains(group)
    gain *= slope
    if 4 * gain + 2 * integral_gain + double_integral_gain > 4 * _get_gain_limit(group):
        if double_integral_gain:
            return "4 gain + 2 integral_gain + double_integral_gain must be below 8"
        if integral_gain:
            return "2 gain + integral_gain must be below 4"
        return f"it must be below {_get_gain_limit(group)}"
    if double_integral_gain * (1 - gain) > gain * integral_gain:
        return _DOUBLE_INTEGRAL_LIMIT
    return None


def _compute_slope(group: GroupSettings) -> float | None:
    """Return the slope of the activation at 0, if it is known and finite."""
    if group.activation == "power-sigmoid":
        half_steepness: float = dict(group)["steepness"] / 2
        return half_steepness / math.tanh(half_steepness)
    return 1.0 if group.activation in ("linear", "clip") else None


def is_locally_unstable(groups: Sequence[GroupSettings]) -> bool:
    """Return whether any blend of the groups is known to amplify a small error."""
    limits = {
        _find_violated_limit(group, slope) if (slope := _compute_slope(group)) else None for group in groups
    }
    return None not in limits and (len(limits) == 1 or limits.isdisjoint(_OSCILLATION_LIMITS))


def has_unstable_gains(groups: Sequence[GroupSettings]) -> bool:
    """Return whether any blend of the groups is known to amplify every error."""
    return all(group.activation == "linear" for group in groups) and is_locally_unstable(groups)


def describe_excessive_gain(groups: Sequence[GroupSettings], period: float) -> str | None:
    """Describe the first group whose gains are outside the stability limits."""
    for number, group in enumerate(groups, 1):
        if limit := _find_violated_limit(group):
            gain, gammas = _get_gains(group).proportional, group.get_gammas()
            if "gain" in gammas:
                return f"groups.{number}.gamma is {gammas['gain']:g}, so gain is {gain:g}, and {limit}"
            is_gamma = gain * period < _get_gain_limit(group) < gain and gain > 2
            example = f": for γ = {gain:g}, write gain = {gain * period:g} or gamma = {gain:g}" * is_gamma
            return f"groups.{number}.gain is {gain:g}, but gain is γ times the period, and {limit}{example}"
    for number, group in enumerate(groups, 1):
        if (slope := _compute_slope(group)) and (limit := _find_violated_limit(group, slope)):
            return (
                f"in groups.{number}, {group.activation} multiplies gain by {slope:.3g} near 0, and {limit}"
            )
    return None


def describe_superlinear_activation(groups: Sequence[GroupSettings]) -> str | None:
    """Describe the first group whose effective gain grows with the error."""
    for number, group in enumerate(groups, 1):
        if group.activation in ("sign-bi-power", "power-sigmoid"):
            return (
                f"in groups.{number}, {group.activation} overshoots a large error: "
                "lower the gain, or choose an initial closer to the solution"
            )
    return None
