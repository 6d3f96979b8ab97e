import numpy as np
import pytest
from numpy.polynomial import chebyshev, hermite_e, legendre

from dcm.regression.terms import Expansion

X = np.linspace(-1, 1, 41)


@pytest.mark.parametrize(
    ("basis", "build_vandermonde"),
    [
        ("legendre", legendre.legvander),
        ("chebyshev", chebyshev.chebvander),
        ("hermite", hermite_e.hermevander),
    ],
)
def test_polynomial_basis_matches_numpy(basis, build_vandermonde):
    assert Expansion(basis, 7, 1).evaluate_basis(X) == pytest.approx(
        build_vandermonde(X, 7)[:, 1:], abs=1e-12
    )


def test_trigonometric_basis_matches_numpy():
    harmonics = [function(p * np.pi * X) for p in (1, 2, 3) for function in (np.sin, np.cos)]
    assert Expansion("trigonometric", 3, 1).evaluate_basis(X) == pytest.approx(
        np.c_[X, *harmonics], abs=1e-14
    )
