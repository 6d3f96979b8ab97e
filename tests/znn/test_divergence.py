import numpy as np
import pytest

import dcm
from tests.support.runs import run_signed, run_unsigned

EQUATION = {"P": "3+cos(2*t)", "Q": "1+sin(t)"}


def run_one_worker(round_count, equation, model="znn1", attacks=(), screen="none", **parameters):
    groups = [{"model": model, "workers": 1, **parameters}]
    return run_unsigned(
        rounds=round_count,
        equation=equation,
        groups=groups,
        attacks=list(attacks),
        aggregation__screen=screen,
    )


def run_until_divergence(*arguments, **options):
    with pytest.raises(dcm.Stopped, match="diverged") as raised:
        run_one_worker(*arguments, **options)
    assert not isinstance(raised.value, dcm.InputError)
    return raised.value


@pytest.mark.parametrize(("P", "Q"), [(1, 1), (1e-20, 1), (1, 1e-30), (1e12, 1e25)])
def test_divergence_stops_in_the_same_round_in_any_units(P, Q):
    stop = run_until_divergence(100, {"P": P, "Q": Q}, gain=4)
    # X = X* (1 − (−3)ⁿ) after n rounds, which first exceeds 100 X* at n = 5.
    assert stop.result.error == pytest.approx(Q * 3.0 ** np.arange(1, 6))
    assert "gain is γ times the period" in str(stop)
    assert "for γ = 4, write gain = 0.14" in str(stop)


@pytest.mark.parametrize(
    ("round_count", "initial", "parameters"),
    [
        (40, 0, {"gain": 2.01}),
        (6, 0, {"gain": 2.4}),
        (25, 1e10, {"gain": 2.05}),
        (200, 1e10, {"gain": 3}),
        (20, 0, {"model": "znn4", "gain": 1.55}),
    ],
)
def test_slow_growth_and_growth_from_a_large_initial_value_stop(round_count, initial, parameters):
    stop = run_until_divergence(round_count, EQUATION | {"initial": initial}, **parameters)
    assert "groups.1.gain" in str(stop)


@pytest.mark.parametrize(("start", "initial"), [(0, 0), (69, 0), (40, 1e15)])
def test_unscreened_attack_stops_even_if_it_is_late_or_below_the_initial_error(start, initial):
    attack = {"kind": "sign-flip", "nodes": ["w1.1"], "start": start}
    stop = run_until_divergence(80, EQUATION | {"initial": initial}, attacks=[attack])
    assert stop.result.error[-1] < 1e4


@pytest.mark.parametrize(
    ("equation", "parameters"),
    [
        (EQUATION | {"initial": 1e12}, {"gain": 0.4}),
        (EQUATION | {"initial": 1e6}, {"model": "znn4", "gain": 0.05, "integral_gain": 0.01}),
        ({"P": "(t-1)^2 + 0.003", "Q": 1, "initial": 1e5}, {"model": "znn2"}),
        ({"P": 2, "Q": "exp(9*t)"}, {}),
        ({"P": 2, "Q": "max(0, t-1)^4"}, {}),
        ({"P": 2, "Q": "t-1"}, {"model": "znn3"}),
        ({"P": "3+cos(t)", "Q": 0, "initial": 4}, {"gain": 0.5}),
        ({"P": 2, "Q": 0, "noise": 0.1}, {}),
        ({"P": 2, "Q": "sin(90*t)"}, {"model": "znn5"}),
        ({"P": 2, "Q": "sin(3000*t)"}, {}),
    ],
)
def test_bounded_converging_and_growing_solutions_complete(equation, parameters):
    assert run_one_worker(90, equation, **parameters).summary["status"] == "complete"


def test_attack_that_verify_rejects_does_not_stop_the_run():
    attack = {"kind": "scale", "nodes": ["w1.1", "w1.2"], "size": 1e9}
    attacked = run_one_worker(20, EQUATION, attacks=[attack], screen="verify", workers=3)
    assert attacked.error == pytest.approx(run_one_worker(20, EQUATION).error)


@pytest.mark.parametrize("seed", range(12))
def test_run_stops_exactly_if_the_gain_is_unstable(seed):
    """The error is multiplied by 1 − gain in each round."""
    rng = np.random.default_rng(seed)
    shape, scale = rng.integers(1, 4, 2), 10.0 ** rng.integers(-9, 10)
    P = rng.normal(size=shape) + 5 * np.eye(*shape)
    Q = [f"{scale * entry}*cos(t)" for entry in rng.normal(size=shape[0])]
    equation = {"P": P, "Q": Q, "initial": scale * 10.0 ** rng.integers(-3, 7) * rng.normal(size=shape[1])}
    assert run_one_worker(30, equation, gain=rng.uniform(0.05, 1.95)).summary["status"] == "complete"
    run_until_divergence(30, equation, gain=2 + 10 ** rng.uniform(-1.5, 1))


@pytest.mark.parametrize("gain", [2.05, 5])
def test_diverged_run_audits_as_sound_and_incomplete(gain, tmp_path):
    groups = [{"model": "znn1", "workers": 1, "gain": gain}]
    with pytest.raises(dcm.Stopped, match="diverged"):
        run_signed(out=tmp_path / "run", rounds=12, equation=EQUATION, groups=groups)
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete) == (True, False)
