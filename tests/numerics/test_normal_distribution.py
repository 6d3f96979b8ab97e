import numpy as np
import pytest
from scipy import special

from dcm.numerics.normal_distribution import compute_likelihood_derivatives, compute_log_cdf, evaluate_normal


def test_inverse_mills_ratio_and_cdf_match_scipy_in_both_tails():
    points = np.concatenate([-np.logspace(8, 1, 30), np.linspace(-10, 30, 997)])
    _, cdf, hazard, mirrored_hazard = np.transpose([evaluate_normal(point) for point in points])
    assert hazard == pytest.approx(np.sqrt(2 / np.pi) / special.erfcx(-points / np.sqrt(2)), rel=1e-12, abs=0)
    assert mirrored_hazard == pytest.approx(
        np.sqrt(2 / np.pi) / special.erfcx(points / np.sqrt(2)), rel=1e-12, abs=1e-300
    )
    assert cdf == pytest.approx(special.ndtr(points), rel=1e-11, abs=1e-300)
    log_cdf = [compute_log_cdf(point) for point in points]
    assert log_cdf == pytest.approx(special.log_ndtr(points), rel=1e-12, abs=1e-14)


def test_curvature_of_a_censored_reading_is_accurate_in_the_far_tail():
    assert compute_likelihood_derivatives(-40.0, 1)[1] == pytest.approx(0.9993773316, abs=1e-10)
    assert compute_likelihood_derivatives(1e8, -1)[1] == pytest.approx(1, abs=1e-12)
