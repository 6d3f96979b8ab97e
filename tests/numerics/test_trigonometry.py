import numpy as np
import pytest

from dcm.numerics.trigonometry import compute_sin_cos_pi


def test_sine_and_cosine_match_numpy():
    x = np.linspace(-1, 1, 401)
    sine, cosine = compute_sin_cos_pi(x)
    assert sine == pytest.approx(np.sin(np.pi * x), abs=2e-15)
    assert cosine == pytest.approx(np.cos(np.pi * x), abs=2e-15)
