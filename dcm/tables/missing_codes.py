"""Detection of numbers that probably stand for a missing value, such as -9999."""

import numpy as np
from numpy.typing import NDArray

_REPEATED_DIGIT_CODES = [
    float(f"{'9' * digit_count}.{'9' * decimal_count}")
    for digit_count in range(2, 11)
    for decimal_count in range(5)
] + [777, 888, 998, 6999, 7777, 7999, 8888, 9990, 9998, 77777, 88888, 99998]
_INTEGER_TYPE_LIMITS = [
    limit / scale
    for limit in (2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)
    for scale in (1, 10, 100)
]
_SIGNED_CODES = [*_REPEATED_DIGIT_CODES, *_INTEGER_TYPE_LIMITS, 1e20]
_NEGATIVE_CODES = [1, 9, 9.9, 9.99, 9.999, 100, 127, 200, 273.15, 1000, 10_000]
_NEGATIVE_CODES += [777.7, 888.8, 8888.8, 5555, 6666, 55555, 66666]
_DECIMAL_CODES = np.array([255, *_SIGNED_CODES, *(-code for code in _SIGNED_CODES + _NEGATIVE_CODES)])
_INEXACT_CODES = _DECIMAL_CODES[(_DECIMAL_CODES % 1 != 0) & (abs(_DECIMAL_CODES) < 9999.999)]
LIKELY_CODES = np.union1d(_DECIMAL_CODES, _INEXACT_CODES.astype(np.float32))
"""They include the values that a code such as -999.9 has after storage as a 32-bit float."""
UNMISTAKABLE_CODES = LIKELY_CODES[(abs(LIKELY_CODES) >= 999) & (LIKELY_CODES % 1000 != 0)]
"""The codes that are also implausible as the level of a step in a signal."""

_MIN_REPEAT_COUNT = 3
_NEIGHBOUR_COUNT = 10


def find_likely_code(values: NDArray[np.float64], codes: NDArray[np.float64] = LIKELY_CODES) -> int | None:
    """Return the index of the first isolated value among the sorted `codes`. NaN is ignored."""
    ordered = np.sort(values)
    ordered = ordered[: ordered.searchsorted(np.nan)]
    counts = ordered.searchsorted(codes, "right") - ordered.searchsorted(codes)
    if not counts.any():
        return None
    codes, counts = codes[counts > 0], counts[counts > 0]
    others = ordered[codes.take(codes.searchsorted(ordered), mode="clip") != ordered]
    isolated_codes = [
        code for code, count in zip(codes, counts, strict=True) if _is_isolated(code, count, others)
    ]
    return int(np.isin(values, isolated_codes).argmax()) if isolated_codes else None


def _is_isolated(code: float, count: int, others: NDArray[np.float64]) -> bool:
    """`code` occurs `count` times. `others` are the column's values that are no code, in ascending order."""
    if not len(others):
        return abs(code) >= 99
    if code <= -99 and others[0] >= 0:
        return True
    median = others[len(others) // 2]
    if code < median:
        code, median, others = -code, -median, -others[::-1]
    split_index = others.searchsorted(code)
    inner_values, outer_values = others[:split_index], others[split_index:]
    is_repeated = count >= _MIN_REPEAT_COUNT
    if len(outer_values) and not is_repeated:
        return False
    gap = min([code - inner_values[-1], *(outer_values[:1] - code)])
    # The gap is compared with the length of the tail, so that a heavy tail allows a wide gap.
    tail_length = inner_values[-1] - median
    is_heavy_tail = tail_length > 8 * (others[len(others) * 9 // 10] - median) > 0
    if abs(code) != 1 and gap > (5 if is_heavy_tail and not is_repeated else 2) * tail_length:
        return True
    if len(outer_values) or not is_repeated:
        return False
    neighbours = np.unique(inner_values)[-_NEIGHBOUR_COUNT:]
    return len(neighbours) == _NEIGHBOUR_COUNT and bool(gap > np.ptp(neighbours))
