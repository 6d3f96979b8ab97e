import math

import numpy as np
import pytest
from sklearn.svm import OneClassSVM

from dcm.numerics.svdd_solver import compute_radius_excess, fit_svdd


def fit_model(points, upper_bounds, gamma):
    model = np.column_stack([points, upper_bounds])
    return model, fit_svdd(model, gamma, np.empty((len(points) + 3, len(points))))


def test_solution_matches_scikit_learn():
    random, compared_count = np.random.default_rng(0), 0
    for _ in range(60):
        point_count = random.integers(6, 20)
        points = random.normal(0, random.choice([0.02, 0.1, 0.3]), (point_count, 3))
        bounds = np.where(np.arange(point_count) < random.integers(3, point_count), 0.36, 0.16)
        model, rho = fit_model(points, bounds, 50.0)
        svm = OneClassSVM(gamma=50.0, nu=1 / bounds.sum(), tol=1e-10).fit(points, sample_weight=bounds)
        expected = np.zeros(point_count)
        expected[svm.support_] = svm.dual_coef_[0]
        assert model[:, 3] == pytest.approx(expected, abs=2e-4)
        # Without a multiplier strictly between its bounds, the radius is not unique.
        if ((expected > 1e-9) & (expected < bounds - 1e-9)).any():
            compared_count += 1
            probes = random.normal(0, points.std(), (5, 3))
            excess = [compute_radius_excess(model, rho, 50.0, probe) for probe in probes]
            assert excess == pytest.approx(-2 * svm.decision_function(probes), abs=1e-5)
    assert compared_count > 50


def test_upper_bounds_that_sum_to_less_than_one_are_rescaled():
    model, rho = fit_model(np.eye(3), [0.1, 0.1, 0.2], 1.0)
    assert model[:, 3] == pytest.approx([0.25, 0.25, 0.5])
    assert math.isfinite(rho)
