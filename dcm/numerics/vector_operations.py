"""Products, distances and order statistics for compiled code. None allocates, or calls BLAS or libm."""

import math

import numpy as np

from dcm.numerics.aliasing import assume_no_alias
from dcm.numerics.array_types import FloatArray

LN_2 = 0.6931471805599453
_NEGATIVE_POWERS_OF_2 = np.ldexp(1.0, -np.arange(1024))
_EXP_COEFFICIENTS = np.array([1 / math.factorial(power) for power in range(11, -1, -1)])
_MAX_SORTING_NETWORK_SIZE = 12


def copy_vector(source: FloatArray, target: FloatArray) -> None:
    """Fill `target` from the start of `source`. numba's slice assignment would allocate."""
    for i in range(len(target)):
        target[i] = source[i]


@assume_no_alias
def copy_disjoint_vector(source: FloatArray, target: FloatArray) -> None:
    """`copy_vector` for arrays that do not overlap. It compiles to memcpy, which suits a constant length."""
    for i in range(len(target)):
        target[i] = source[i]


def compute_dot_product(a: FloatArray, b: FloatArray) -> float:
    """Sum over the length of `a`. Unlike in BLAS, the order of summation is fixed."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def compute_two_dot_products(
    a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray
) -> tuple[float, float]:
    """Return a'b and c'd over the length of `a`. Interleaving the sums hides the latency of addition."""
    first = second = 0.0
    for i in range(len(a)):
        first += a[i] * b[i]
        second += c[i] * d[i]
    return first, second


def compute_squared_distance(a: FloatArray, b: FloatArray) -> float:
    """Sum over the length of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return total


def compute_exp_negative(x: float) -> float:
    """Return exp(-x) for x >= 0, to 13 digits.

    The last bit of libm's result differs between machines, so a rule that compares it with a threshold could
    take a different branch in an audit than in the run.
    """
    if not x < 700.0:
        return 0.0
    exponent = int(x * (1.0 / LN_2) + 0.5)
    remainder, total = exponent * LN_2 - x, 0.0
    for term in range(len(_EXP_COEFFICIENTS)):
        total = total * remainder + _EXP_COEFFICIENTS[term]
    return float(total * _NEGATIVE_POWERS_OF_2[exponent])


def sort_column(matrix: FloatArray, column: int, output: FloatArray) -> None:
    """Fill `output` with the first len(output) entries of a column, in ascending order."""
    count = len(output)
    for row in range(count):
        output[row] = matrix[row, column]
    if count <= _MAX_SORTING_NETWORK_SIZE:
        # Noisy values cause branch mispredictions, so short columns use a branch-free sorting network.
        for row in range(1, count):
            value = output[row]
            for index in range(row):
                output[index], value = min(output[index], value), max(output[index], value)
            output[row] = value
        return
    gap = count
    while gap > 1:  # Shellsort
        gap = gap // 3 + 1
        for row in range(gap, count):
            value, index = output[row], row
            while index >= gap and output[index - gap] > value:
                output[index] = output[index - gap]
                index -= gap
            output[index] = value


def compute_upper_median(matrix: FloatArray, column: int, buffer: FloatArray) -> float:
    """Return the upper median of the first len(buffer) entries of a column.

    A minority of the entries cannot raise it above the largest of the others.
    """
    sort_column(matrix, column, buffer)
    return float(buffer[len(buffer) // 2])


def compute_median(matrix: FloatArray, column: int, buffer: FloatArray) -> float:
    """Return the median of the first len(buffer) entries of a column."""
    upper = compute_upper_median(matrix, column, buffer)
    return float(0.5 * (buffer[(len(buffer) - 1) // 2] + upper))


def compute_distances_from_median(
    matrix: FloatArray, first_column: int, column_count: int, distances: FloatArray, buffer: FloatArray
) -> None:
    """Write the squared distances of the first len(buffer) rows from their median to `distances[:, 0]`."""
    for row in range(len(buffer)):
        distances[row, 0] = 0.0
    for column in range(first_column, first_column + column_count):
        median = compute_median(matrix, column, buffer)
        for row in range(len(buffer)):
            distances[row, 0] += (matrix[row, column] - median) ** 2
