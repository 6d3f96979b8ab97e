"""Frobenius norms. Only `compute_score` is bit-identical across machines, as record contents must be."""

import math

import numpy as np

from dcm.numerics.array_types import FloatArray


def compute_norm(matrix: FloatArray) -> float:
    """Return the Frobenius norm through BLAS, whose rounding depends on the machine."""
    return math.sqrt(np.vdot(matrix, matrix))


def compute_norms(matrices: FloatArray) -> FloatArray:
    """Return the Frobenius norm of each matrix of a stack."""
    with np.errstate(over="ignore"):
        norms: FloatArray = np.sqrt(np.add.reduce(matrices * matrices, (1, 2)))
    return norms


def compute_row_norms(matrix: FloatArray) -> FloatArray:
    """Return the norms of the rows as a column of divisors, with 1 for a row of zeros."""
    norms: FloatArray = np.sqrt(np.vecdot(matrix, matrix))[:, None]
    norms[norms == 0] = 1
    return norms


def compute_score(residual: FloatArray) -> float:
    """Return the Frobenius norm, deterministically and without overflow."""
    if not (largest := float(abs(residual).max())):
        return 0.0
    scaled = residual / largest
    return largest * math.sqrt(compute_inner_product(scaled, scaled))


def compute_inner_product(first: FloatArray, second: FloatArray) -> float:
    """Return the Frobenius inner product, deterministically."""
    return math.fsum((first * second).ravel().tolist())
