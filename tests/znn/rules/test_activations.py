import numpy as np
import pytest

from dcm.znn.rules.activations import power_sigmoid, sign_bi_power

ERRORS = np.array([[-3.0, -1.0, -0.25, 0.0, 0.01, 0.999, 1.0, 2.0]])


def test_sign_bi_power_follows_its_formula():
    expected = 0.5 * np.cbrt(ERRORS) + 0.5 * ERRORS**3
    assert sign_bi_power(ERRORS, exponent=1 / 3) == pytest.approx(expected)


def test_power_sigmoid_follows_its_formula():
    sigmoid = (1 + np.exp(-4)) / (1 - np.exp(-4)) * (1 - np.exp(-4 * ERRORS)) / (1 + np.exp(-4 * ERRORS))
    assert power_sigmoid(ERRORS) == pytest.approx(np.where(abs(ERRORS) >= 1, ERRORS**3, sigmoid))
