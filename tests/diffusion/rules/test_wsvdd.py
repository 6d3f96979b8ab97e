import pytest
from benchmarks.diffusion import run_naive_wsvdd
from reproduce_resilient import format_convergence_round, run_case
from stress_drift_guard import STANDARD_CASES, measure_msd

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from tests.diffusion.file_fixtures import TABLE, load_file_scenario
from tests.diffusion.fixtures import SIGNED, build_experiment, load_scenario


def test_estimates_match_a_naive_loop_over_scikit_learn():
    experiment = build_experiment({"attacks.1.kind": "false-data"}, rounds=40)
    assert run_trials(experiment).first_estimates == pytest.approx(run_naive_wsvdd(experiment), abs=1e-12)


@pytest.mark.parametrize(
    ("poll", "retrains", "load"), [("1", 73.9, 1), ("1/2", 65.7, 0.58), ("1/3", 224.8, 0.29)]
)
def test_polling_trades_messages_for_retrains(poll, retrains, load):
    summary = run_case(f"W-SVDD, poll {poll}", "link", trials=12, rounds=1000).summary
    assert summary["retrains"] == pytest.approx(retrains, rel=0.1)
    assert summary["load"] == pytest.approx(load, abs=0.01)


def test_convergence_takes_twice_as_long_as_with_the_uniform_mean():
    wsvdd_rounds, uniform_rounds = (
        int(format_convergence_round(run_case(rule, "no attack", 12, 400)))
        for rule in ("W-SVDD, poll 1", "M-DLMS")
    )
    assert wsvdd_rounds > 2 * uniform_rounds


def test_stealth_attack_succeeds():
    assert measure_msd(STANDARD_CASES["colluders, stealth of norm 0.005"], "wsvdd", 4, seed=1) > -22


@pytest.mark.parametrize("overrides", [{}, {"data": {}}])
def test_default_gamma_is_the_papers_on_the_built_in_and_the_default_data(overrides):
    assert b"\ngamma = 50.0\nmin_gamma = 50.0\n" in load_scenario(overrides).to_toml()


def test_explicit_gamma_is_kept():
    arguments = build_experiment(data={"truth": [700.0]}, estimator__gamma=50).arguments
    assert (arguments["min_gamma"], arguments["gamma"]) == (50, 50)


@pytest.mark.parametrize(
    ("truth", "noise_variance", "max_msd_db"),
    [
        ([0.2, 250, -0.6], 0.04, -32),
        ([90, -70, 40], 0.04, -32),
        ([0.2, 1, -1], 1e-6, -78),
        ([3, 1, 2], 0, -90),
    ],
)
def test_default_gamma_defends_at_any_signal_to_noise_ratio(truth, noise_variance, max_msd_db):
    experiment = build_experiment(
        topology={"shape": "ring", "nodes": 7},
        data={"truth": truth, "noise_variance": noise_variance},
        attacks=[{"kind": "link", "nodes": [3], "size": 0.8}],
    )
    assert run_trials(experiment, 4).compute_summary()["honest_msd_db"] < max_msd_db


def test_signed_run_with_a_varying_gamma_audits(tmp_path):
    data = {"truth": [2, 1, -1], "noise_variance": 1e-4}
    dcm.run(load_scenario(SIGNED, data=data, estimator__step=0.2, trials=1), tmp_path / "run")
    audit = dcm.audit(tmp_path / "run")
    assert (audit.finding, audit.complete) == (None, True)


def test_default_gamma_of_a_file_follows_its_residual_variance(tmp_path):
    overrides = {"estimator": {"adapt": "lms", "combine": "wsvdd", "step": 0.03}}
    arguments = load_file_scenario(tmp_path, TABLE, overrides).experiment.arguments
    assert arguments["gamma"] == pytest.approx(50 * 0.04 / 0.5**2, rel=0.15)


@pytest.mark.parametrize(("reading_unit", "input_unit"), [(37.0, 1.0), (1e-6, 1.0), (3.0, 20.0)])
def test_error_is_equivariant_under_a_change_of_units(reading_unit, input_unit):
    def compute_error(reading_unit, input_unit):
        weight_unit = reading_unit / input_unit
        data = {
            "truth": [0.2 * weight_unit, 0.9 * weight_unit, -0.6 * weight_unit],
            "noise_variance": 0.1 * reading_unit**2,
            "input_variance": input_unit**2,
        }
        attacks = [{"kind": "link", "nodes": [2, 8], "size": weight_unit}]
        experiment = build_experiment(
            data=data,
            attacks=attacks,
            estimator__step=0.03 / input_unit**2,
            estimator__coupling=0,
            rounds=600,
        )
        return run_trials(experiment, 2).error[450:].mean() / weight_unit**2

    assert compute_error(reading_unit, input_unit) == pytest.approx(compute_error(1.0, 1.0), rel=0.02)
