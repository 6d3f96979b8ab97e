import numpy as np
import pytest

import dcm
from dcm.znn.settings import GroupSettings
from dcm.znn.stability import describe_excessive_gain, has_unstable_gains
from tests.support.runs import run_unsigned


def compute_spectral_radius(gains):
    """Of the recurrence of E, its sum, and the sum of that. Without integral gains it is that of taylor."""
    if len(gains) == 1:
        return abs(np.roots([2, 2 * gains[0] - 3, 2, -1])).max()
    next_error = np.eye(len(gains))[0] - gains
    return abs(np.linalg.eigvals(np.cumsum(np.vstack([next_error, np.eye(len(gains))[1:]]), axis=0))).max()


@pytest.mark.parametrize(("model", "gain_count"), [("taylor", 1), ("integral", 2), ("double-integral", 3)])
def test_limits_match_the_eigenvalues(model, gain_count):
    for gains in np.random.default_rng(0).uniform(0, 2.5, (200, gain_count)):
        table = dict(zip(("gain", "integral_gain", "double_integral_gain"), gains.tolist(), strict=False))
        groups = [GroupSettings(model=model, **table)]
        is_unstable = compute_spectral_radius(gains) > 1
        assert has_unstable_gains(groups) == bool(describe_excessive_gain(groups, 0.1)) == is_unstable


def test_advice_includes_the_slope_of_power_sigmoid():
    groups = [GroupSettings(model="znn1", activation="power-sigmoid")]
    assert "multiplies gain by 2.07 near 0" in describe_excessive_gain(groups, 0.1)


@pytest.mark.parametrize("activation", ["sign-bi-power", "power-sigmoid"])
@pytest.mark.parametrize("Q", [30, 1e50])
def test_overshoot_stops_the_run_and_marks_nobody(activation, Q):
    groups = [{"model": "znn1", "activation": activation, "gain": 0.5, "workers": 1}]
    with pytest.raises(dcm.Stopped, match=f"{activation} overshoots") as stop:
        run_unsigned(equation={"P": 1, "Q": Q}, groups=groups)
    assert not any(node["marks"] for node in stop.value.result.nodes)


@pytest.mark.parametrize(
    ("group", "cause"),
    [
        ({"model": "taylor", "gain": 1.03}, "it must be below 1"),
        ({"model": "znn2", "gain": 2.02}, "it must be below 2"),
        ({"model": "znn1", "activation": "power-sigmoid"}, "multiplies gain by 2.07"),
    ],
)
def test_unstable_gains_cause_a_warning_while_the_error_is_still_small(group, cause):
    groups = [{**group, "workers": 1}]
    result = run_unsigned(equation={"P": 1, "Q": "sin(t)"}, groups=groups, period=0.01, rounds=20)
    assert result.error.max() < 1e-4
    (warning,) = result.warnings
    assert "unstable" in warning
    assert cause in warning


def test_a_stable_blend_of_unstable_models_completes():
    groups = [{"model": "taylor", "gain": 1.2, "workers": 1}, {"model": "znn1", "gain": 2.1, "workers": 1}]
    equation = {"P": 1, "Q": 1, "disturbance": 10}
    result = run_unsigned(
        equation=equation, groups=groups, aggregation__weights="equal", period=0.01, rounds=90
    )
    assert result.error[-1] == pytest.approx(0.1 / 1.65, rel=1e-3)
    assert not result.warnings
