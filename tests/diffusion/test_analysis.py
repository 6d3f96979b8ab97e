import pytest
from scipy import linalg

import dcm


@pytest.mark.parametrize(
    ("basis", "trace", "scaled_mean_bound"),
    [
        ("trigonometric", 10.333, 20.67),
        ("legendre", 4.513, 9.03),
        ("chebyshev", 10.091, 12.82),
        ("hermite", 153.19, 9.10),
    ],
)
def test_step_bounds(basis, trace, scaled_mean_bound):
    scenario = dcm.load("censored-diffusion", {"estimator.basis": basis})
    analysis = dcm.analyse(scenario)
    second_moment, fourth_moment = scenario.experiment.source.moments
    assert (analysis.trace, analysis.mean_bound * trace) == pytest.approx(
        (trace, scaled_mean_bound), abs=0.01
    )
    assert 2 / analysis.mean_square_bound == pytest.approx(linalg.eigvalsh(fourth_moment, second_moment)[-1])


def test_operation_counts():
    rules = ("lms", "cr-dflaf", "tobit-newton")
    analyses = [dcm.analyse(dcm.load("censored-diffusion", {"estimator.adapt": adapt})) for adapt in rules]
    assert [analysis.multiplications for analysis in analyses] == pytest.approx([138, 285, 3860], rel=0.01)
    assert [analysis.message_length for analysis in analyses] == [21, 44, 275]
