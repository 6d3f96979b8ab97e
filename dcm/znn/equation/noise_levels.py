"""The key `measurement_noise`: one standard deviation, or a table of them by matrix name."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from dcm.errors import InputError, describe_unknown_name
from dcm.settings import create_union_validator

_StandardDeviation = Annotated[float, Field(ge=0, le=1e50)]

NoiseLevels = Annotated[
    _StandardDeviation | dict[str, _StandardDeviation] | None,
    create_union_validator("a standard deviation from 0 to 1e50, or a table of them such as {Q = 0.01}"),
]


def resolve_noise_levels(
    levels: float | Mapping[str, float] | None, matrix_names: Sequence[str]
) -> dict[str, float]:
    """Return the levels by names such as "Q" and "dQ", or no entry if all are 0."""
    if not isinstance(levels, Mapping):
        levels = dict.fromkeys(matrix_names, levels or 0.0)
    valid_names = [*matrix_names, *(f"d{name}" for name in matrix_names)]
    for name in levels:
        if name not in valid_names:
            raise InputError(f"measurement_noise: {describe_unknown_name('matrix', name, valid_names)}")
    if has_measured_derivatives(levels):
        for name in matrix_names:
            if levels.get(name) and f"d{name}" not in levels:
                raise InputError(
                    f"measurement_noise: d{name} is missing: "
                    "specify the noise on the derivative of every noisy matrix, or of none"
                )
    return dict(levels) if any(levels.values()) else {}


def has_measured_derivatives(levels: Mapping[str, float]) -> bool:
    return any(name.startswith("d") for name in levels)
