"""The decisions about a stream's P, which must not depend on LAPACK's rounding."""

import numpy as np
import pytest

from dcm.znn.equation.preconditioning import MAX_UNPRECONDITIONED_CONDITION, choose_preconditioner_scale
from dcm.znn.problems.streamed.conditioning import (
    assess_conditioning,
    compute_preconditioner_scale,
    compute_singular_values_reproducibly,
)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (5, 5), (7, 4), (3, 8), (12, 12)])
def test_the_singular_values_and_the_scale_agree_with_lapack(shape):
    rng = np.random.default_rng(0)
    P = rng.normal(size=shape) * 10 ** rng.uniform(-6, 6, shape[1])
    expected = np.linalg.svd(P, compute_uv=False)
    np.testing.assert_allclose(compute_singular_values_reproducibly(P), expected, atol=1e-13 * expected[0])
    assert choose_preconditioner_scale(P[None]) in (compute_preconditioner_scale(P), None)


@pytest.mark.parametrize(
    ("condition", "lapack_error"), [(1e12, 1e-3), (MAX_UNPRECONDITIONED_CONDITION, 1e-14)]
)
def test_a_matrix_at_a_threshold_gets_one_decision(monkeypatch, condition, lapack_error):
    P, decisions = np.diag([1, 1 / condition]), set()
    for factor in 1 - lapack_error, 1 + lapack_error:
        singular_values = np.array([1, factor / condition])
        monkeypatch.setattr(np.linalg, "svd", lambda *_, values=singular_values, **__: values)
        decisions.add(assess_conditioning(P, "P"))
    assert len(decisions) == 1
