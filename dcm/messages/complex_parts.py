"""A complex matrix as records store it: the rows of its real part, then those of its imaginary part."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PART_SUFFIXES = ("_re", "_im")
"""The suffixes that name the two parts in columns and JSON keys."""


def stack_parts(matrices: NDArray[Any]) -> NDArray[np.float64]:
    """Convert an m×n matrix, or a stack of them, to the real 2m×n layout."""
    return np.concatenate([matrices.real, matrices.imag], axis=-2)


def join_parts(matrices: NDArray[np.float64]) -> NDArray[np.complex128]:
    """The inverse of `stack_parts`."""
    real, imaginary = np.split(matrices, 2, axis=-2)
    result = real.astype(np.complex128)
    result.imag = imaginary
    return result


def name_parts(name: str, matrix: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """Return a real `matrix` under `name`, or the parts of a complex one under `name` and PART_SUFFIXES."""
    if not np.iscomplexobj(matrix):
        return {name: matrix}
    return {
        name + suffix: part for suffix, part in zip(PART_SUFFIXES, (matrix.real, matrix.imag), strict=True)
    }
