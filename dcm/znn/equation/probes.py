"""The choice of a bounded number of samples that represent a whole run."""

import numpy as np

from dcm.numerics.array_types import IntArray

_HASH_BITS = 32
_GOLDEN_RATIO_MULTIPLIER = 0x9E3779B9


def list_probe_indices(last_index: int, max_count: int) -> IntArray:
    """Return sorted sample indices that include 0 and `last_index`: all of them if `max_count` permits.

    The golden-ratio sequence covers the range evenly and, unlike a constant stride, does not alias with a
    periodic equation. Integer arithmetic gives the same indices on every machine.
    """
    if last_index < max_count:
        return np.arange(last_index + 1)
    fractions = (k * _GOLDEN_RATIO_MULTIPLIER % 2**_HASH_BITS for k in range(max_count - 1))
    return np.array(sorted({0, last_index, *(fraction * last_index >> _HASH_BITS for fraction in fractions)}))
