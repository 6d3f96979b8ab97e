import numpy as np
import pytest
from scipy import stats

from dcm.sweeps.statistics import compute_interval, compute_point_statistics


def test_the_interval_follows_students_t_distribution():
    values = np.random.default_rng(0).normal(3, 2, 7)
    lower, upper = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert compute_interval(values) == pytest.approx(((lower + upper) / 2, (upper - lower) / 2, 7))
    assert compute_interval(values * 1e200)[:2] == pytest.approx(
        np.multiply(compute_interval(values)[:2], 1e200)
    )
    assert compute_interval([0.1] * 3) == (0.1, 0, 3)
    assert np.isnan([compute_interval([1.0]).half_width, *compute_interval([])[:2]]).all()


def test_missing_values_are_excluded_from_the_mean():
    point = compute_point_statistics({"gain": 1}, [{"mae": 1}, {"mae": None}, {}, {"mae": 3}], ["mae"], 0)
    assert (point.succeeded, point.figures["mae"].mean, point.figures["mae"].seeds) == (4, 2, 2)
