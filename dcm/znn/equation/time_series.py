"""Matrices over time with their derivatives, and the naming of matrix entries."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcm.numerics.array_types import FloatArray

type Shape = tuple[int, int]


class ValueAndDerivative(NamedTuple):
    """Two arrays of the same shape. For a matrix, time is the first axis."""

    value: FloatArray
    derivative: FloatArray


def view_as_complex(matrices: FloatArray) -> NDArray[Any]:
    """Interpret each pair of adjacent columns as the real and the imaginary part of one entry."""
    return np.ascontiguousarray(matrices).view(np.complex128)


def view_as_real(matrices: NDArray[Any]) -> FloatArray:
    """The inverse of `view_as_complex`. Real `matrices` get imaginary parts of 0."""
    return np.ascontiguousarray(matrices, np.complex128).view(np.float64)


def multiply_matrices(A: ValueAndDerivative, B: ValueAndDerivative) -> ValueAndDerivative:
    return ValueAndDerivative(A.value @ B.value, A.derivative @ B.value + A.value @ B.derivative)


def transpose_matrix(A: ValueAndDerivative) -> ValueAndDerivative:
    return ValueAndDerivative(A.value.mT, A.derivative.mT)


def replace_by_identity(matrices: FloatArray, offsets: Collection[int]) -> FloatArray:
    """A batched LAPACK call fails entirely if one matrix is non-finite or singular, so replace those."""
    if offsets:
        matrices = matrices.copy()
        matrices[list(offsets)] = np.eye(*matrices.shape[1:])
    return matrices


def format_entry_name(matrix_name: str, row: int, column: int) -> str:
    """Name a matrix entry for a message. `row` and `column` are zero-based."""
    return f"{matrix_name} row {row + 1}, column {column + 1}"


def iterate_entry_indices(shape: Shape) -> Iterator[tuple[int, int]]:
    """Yield the row and column of each entry, one-based as in a samples file."""
    return ((row + 1, column + 1) for row in range(shape[0]) for column in range(shape[1]))
