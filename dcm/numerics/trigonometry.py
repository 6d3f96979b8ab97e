"""Sine and cosine without libm, whose last bit differs between machines."""

import math

import numpy as np

from dcm.numerics.array_types import FloatArray


def compute_sin_cos_pi(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return sin(pi x) and cos(pi x) for |x| <= 1, from the Taylor series of the half angle."""
    half_angle = x * (math.pi / 2)
    square = half_angle * half_angle
    sine, cosine = np.zeros_like(x), np.zeros_like(x)
    for power in range(20, -1, -2):
        sine = 1 / math.factorial(power + 1) - square * sine
        cosine = 1 / math.factorial(power) - square * cosine
    sine *= half_angle
    return 2 * sine * cosine, (cosine - sine) * (cosine + sine)
