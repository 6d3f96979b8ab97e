"""Activations F, applied elementwise to the error E = P X − Q: `activation(error, *, parameters)`.

The trait `arithmetic` is that of the models.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from dcm.numerics.array_types import FloatArray
from dcm.registry import activation

_MAX_POWER = 1e90
"""Powers saturate here. A step of that size ends the run as diverged; an infinite one would get marked."""


@activation(arithmetic=True)
def linear(error: FloatArray) -> FloatArray:
    return error


@activation(arithmetic=True)
def clip(error: FloatArray, *, bound: PositiveFloat = 0.5) -> FloatArray:
    return error.clip(-bound, bound)


@activation
def sign_bi_power(error: FloatArray, *, exponent: Annotated[float, Field(ge=0.1, le=1)] = 0.5) -> FloatArray:
    """sign(e) (|e|^r + |e|^(1/r)) / 2, with which Ė = −γ F(E) reaches 0 in finite time if r < 1."""
    magnitude = abs(error)
    return np.copysign((magnitude**exponent + _compute_power(magnitude, 1 / exponent)) / 2, error)


@activation
def power_sigmoid(
    error: FloatArray,
    *,
    exponent: Annotated[float, Field(ge=1, le=15)] = 3.0,
    steepness: Annotated[float, Field(ge=1e-3, le=1e3)] = 4.0,
) -> FloatArray:
    """sign(e) |e|^p if |e| ≥ 1, and otherwise the bipolar sigmoid tanh(ξ e / 2) / tanh(ξ / 2)."""
    magnitude = abs(error)
    sigmoid = np.tanh(steepness / 2 * magnitude) / np.tanh(steepness / 2)
    return np.copysign(np.where(magnitude < 1, sigmoid, _compute_power(magnitude, exponent)), error)


def _compute_power(magnitude: FloatArray, exponent: float) -> FloatArray:
    return np.asarray(np.minimum(magnitude, _MAX_POWER ** (1 / exponent)) ** exponent)
