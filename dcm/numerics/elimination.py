"""Solves symmetric linear systems with a fixed order of operations and without allocating.

A system of n unknowns occupies the upper triangle of the first n rows of a matrix, with the right-hand side
in column n. Row n is scratch space. The packed form is the concatenation of the n triangular rows.
"""

from dcm.numerics.array_types import FloatArray
from dcm.numerics.vector_operations import copy_vector

PIVOT_TOLERANCE = 1e-12
"""An unknown whose pivot is at most this fraction of its diagonal entry is undetermined, and is set to 0."""


def get_packed_length(size: int) -> int:
    return size * (size + 3) // 2


def unpack_system(packed: FloatArray, matrix: FloatArray, size: int) -> None:
    start = 0
    for i in range(size):
        copy_vector(packed[start:], matrix[i, i : size + 1])
        start += size + 1 - i


def triangulate_system(matrix: FloatArray, size: int, pivot_tolerance: float) -> None:
    """Apply Gaussian elimination in place. The input is U' D^-1 U, for the result U and its diagonal D."""
    inverse_pivots = matrix[size]
    for k in range(size):
        row = matrix[k, k : size + 1]
        min_pivot = pivot_tolerance * abs(row[0])
        # Unrolled over four pivots: the rows are so short that the loop overhead exceeds the arithmetic.
        for i in range(0, k - 3, 4):
            a, b, c, d = matrix[i, k:], matrix[i + 1, k:], matrix[i + 2, k:], matrix[i + 3, k:]
            p, q = a[0] * inverse_pivots[i], b[0] * inverse_pivots[i + 1]
            r, s = c[0] * inverse_pivots[i + 2], d[0] * inverse_pivots[i + 3]
            for m in range(len(row)):
                row[m] = row[m] - p * a[m] - q * b[m] - r * c[m] - s * d[m]
        for i in range(k - k % 4, k):
            a = matrix[i, k:]
            p = a[0] * inverse_pivots[i]
            for m in range(len(row)):
                row[m] -= p * a[m]
        inverse_pivots[k] = 1.0 / row[0] if row[0] > min_pivot else 0.0
        for m in range(0 if row[0] > min_pivot else len(row)):
            row[m] = 0.0


def back_substitute(matrix: FloatArray, size: int, solution: FloatArray) -> None:
    """Solve a triangulated system for its first `size` unknowns. Column `size` is the right-hand side."""
    for solved_count in range(size):
        i = size - 1 - solved_count
        total = matrix[i, size]
        for offset in range(solved_count):
            total -= matrix[i, size - 1 - offset] * solution[size - 1 - offset]
        solution[i] = total / matrix[i, i] if matrix[i, i] > 0.0 else 0.0
