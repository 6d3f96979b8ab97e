import numpy as np
import pytest
from scipy import stats

from dcm.numerics.student_distribution import compute_critical_value, compute_p_value


@pytest.mark.parametrize("degrees_of_freedom", [None, 1, 2, 3, 10, 39, 744, 333_333])
def test_tail_and_critical_value_match_scipy(degrees_of_freedom):
    distribution = stats.t(degrees_of_freedom) if degrees_of_freedom else stats.norm()
    statistics = np.append(np.geomspace(1e-3, 30, 40), [0.0, -2.0, 1e9])
    actual = [compute_p_value(statistic, degrees_of_freedom) for statistic in statistics.tolist()]
    assert actual == pytest.approx(2 * distribution.sf(abs(statistics)), rel=1e-8, abs=1e-300)
    assert compute_critical_value(0.05, degrees_of_freedom) == pytest.approx(distribution.isf(0.025))
