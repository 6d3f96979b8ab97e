import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from dcm.znn.norms import compute_score
from dcm.znn.rules.weighting import inverse_error, least_squares


def compute_weights(rule, residuals):
    shares = np.array(rule(residuals, [compute_score(residual) for residual in residuals]))
    return shares / shares.sum()


@given(st.integers(0, 2**32), st.integers(1, 12))
def test_least_squares_matches_scipy(seed, group_count):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(size=(2, 2)) + rng.normal(size=(group_count, 2, 2))
    residuals *= 10 ** rng.uniform(-1, 1, (group_count, 1, 1))
    R = residuals.reshape(group_count, 4).T
    # The last row is a penalty that constrains the sum of the weights to one.
    matrix = np.vstack([R, 0.1 * np.diag(np.linalg.norm(R, axis=0)), np.full(group_count, 1e5)])
    expected = nnls(matrix, np.r_[np.zeros(4 + group_count), 1e5])[0]
    assert compute_weights(least_squares, list(residuals)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("rule", [inverse_error, least_squares])
def test_groups_with_zero_residual_share_all_weight(rule):
    residuals = [np.zeros((1, 2)), np.ones((1, 2)), np.zeros((1, 2))]
    assert compute_weights(rule, residuals).tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize("rule", [inverse_error, least_squares])
@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_weights_are_scale_invariant(rule, scale):
    residuals = [np.array([[1.0, 0]]), np.array([[-1.0, 2]])]
    scaled_residuals = [scale * residual for residual in residuals]
    assert compute_weights(rule, scaled_residuals) == pytest.approx(compute_weights(rule, residuals))


def test_inverse_error_weights_are_inversely_proportional_to_scores():
    residuals = [np.array([[3.0, 4]]), np.array([[0, 20.0]])]
    assert compute_weights(inverse_error, residuals).tolist() == [0.8, 0.2]
