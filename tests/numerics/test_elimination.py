import numpy as np
import pytest

from dcm.numerics.elimination import (
    PIVOT_TOLERANCE,
    back_substitute,
    get_packed_length,
    triangulate_system,
    unpack_system,
)


def solve_packed(matrix, right_side):
    size = len(matrix)
    packed = np.column_stack([matrix, right_side])[np.triu_indices(size, m=size + 1)]
    assert len(packed) == get_packed_length(size)
    system, solution = np.zeros((size + 1, size + 1)), np.zeros(size)
    unpack_system(packed, system, size)
    triangulate_system(system, size, PIVOT_TOLERANCE)
    back_substitute(system, size, solution)
    return solution


@pytest.mark.parametrize("size", [1, 3, 4, 5, 11])
def test_solution_matches_lapack(size):
    random = np.random.default_rng(size)
    factor, right_side = random.standard_normal((3 * size, size)), random.standard_normal(size)
    matrix = factor.T @ factor
    assert solve_packed(matrix, right_side) == pytest.approx(np.linalg.solve(matrix, right_side), rel=1e-10)


def test_undetermined_unknown_is_zero():
    matrix = np.array([[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 2.0]])
    assert solve_packed(matrix, [3.0, 3.0, 4.0]).tolist() == [3, 0, 2]
