"""Standard normal values with random access, and the same bits on every machine and in every release.

numpy's generators guarantee neither: their streams may change, and their transforms call libm. Here SHAKE128
supplies the bits, and the Box–Muller transform uses only operations that IEEE 754 rounds correctly.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from dcm.numerics.array_types import FloatArray

_LOG_2 = 0.6931471805599453
_ATANH_COEFFICIENTS = [1 / (2 * k + 1) for k in reversed(range(16))]
_SINE_COEFFICIENTS = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11))]


def generate_normals(key: str, sample_indices: Sequence[int], count: int) -> FloatArray:
    """Return `count` values for each index. A row depends only on `key` and its index."""
    digests = (hashlib.shake_128(f"{key}/{index}".encode()).digest(16 * count) for index in sample_indices)
    words = np.frombuffer(b"".join(digests), "<u8").reshape(len(sample_indices), count, 2)
    uniforms = ((words >> np.uint64(12)) + 0.5) / 2**52
    # Over half a turn, the sine has the same distribution as over a whole one.
    angles = math.pi * (uniforms[..., 1] - 0.5)
    sines = angles * np.polyval(_SINE_COEFFICIENTS, angles * angles)
    return np.asarray(np.sqrt(-2 * _compute_log(uniforms[..., 0])) * sines, np.float64)


def _compute_log(values: FloatArray) -> FloatArray:
    """log m = 2 atanh((m − 1) / (m + 1)), for the mantissa m in [½, 1)."""
    mantissas, exponents = np.frexp(values)
    ratios = (mantissas - 1) / (mantissas + 1)
    return np.asarray(exponents * _LOG_2 + 2 * ratios * np.polyval(_ATANH_COEFFICIENTS, ratios * ratios))
