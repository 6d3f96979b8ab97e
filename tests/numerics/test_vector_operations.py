import math

import numpy as np
import pytest

from dcm.numerics.vector_operations import compute_exp_negative, compute_median


@pytest.mark.parametrize("row_count", [1, 2, 5, 12, 13, 100])
def test_order_statistics_match_numpy(row_count):
    table = np.random.default_rng(row_count).integers(0, 30, (row_count, 2)).astype(float)
    sort_buffer = np.empty(row_count)
    assert compute_median(table, 1, sort_buffer) == np.median(table[:, 1])
    assert sort_buffer.tolist() == sorted(table[:, 1])


def test_negative_exponential_matches_libm():
    for x in [0.0, *np.geomspace(1e-12, 699, 500)]:
        assert compute_exp_negative(x) == pytest.approx(math.exp(-x), rel=2e-13, abs=0)
    assert [compute_exp_negative(x) for x in (700.0, math.inf, math.nan)] == [0, 0, 0]
