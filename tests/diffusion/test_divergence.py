import math
from pathlib import Path

import numpy as np
import pytest

import dcm
from dcm.runs.stored_run import StoredRun
from tests.diffusion.file_fixtures import TABLE, load_file_scenario
from tests.diffusion.fixtures import UNSIGNED, load_scenario

RELEASED_RUN = Path(__file__).parents[1] / "runs" / "formats" / "1" / "unstable-step"
RING = {"kind": "diffusion", **UNSIGNED, "topology": {"shape": "ring", "nodes": 5}}


def run_and_list_warnings(scenario):
    result = dcm.run(scenario)
    assert result.summary["status"] == "complete"
    return scenario.get_result_warnings(result.summary)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e4])
def test_unstable_step_stops_the_run_in_any_unit(unit):
    data = {"truth": [0.7 * unit, 0.1 * unit, -0.2 * unit], "noise_variance": 0.04 * unit**2}
    scenario = dcm.load(RING, {"data": data, "rounds": 40, "estimator.step": 1.25})
    with pytest.raises(dcm.InputError, match=r"1 of 1 trials diverged.*lower estimator.step") as raised:
        dcm.run(scenario)
    assert raised.value.result.summary["msd_db"] is None


def test_stopped_signed_run_audits_as_incomplete(tmp_path):
    overrides = {"signature": "ed25519", "signed_rounds": 2, "rounds": 50, "estimator.step": 1.15}
    with pytest.raises(dcm.InputError, match="diverged"):
        dcm.run(dcm.load(RING, overrides), tmp_path / "run")
    audit = dcm.audit(tmp_path / "run")
    assert (audit.finding, audit.complete) == (None, False)


def test_format_1_run_stays_complete_and_gets_warnings():
    assert StoredRun(RELEASED_RUN).summary["msd_db"] > 50
    audit = dcm.audit(RELEASED_RUN)
    assert (audit.finding, audit.complete) == (None, True)
    assert "w = 0" in audit.warnings[0]
    assert "1 of 1 trials failed" in audit.warnings[1]


@pytest.mark.parametrize("rounds", [1, 2, 5, 30])
def test_short_stable_run_completes(rounds):
    assert dcm.run(dcm.load(RING, {"rounds": rounds, "trials": 20})).summary["msd_db"] < 0


def test_overshoot_of_least_squares_completes_with_a_warning():
    overrides = {**UNSIGNED, "rounds": 2, "trials": 1, "estimator.adapt": "tobit-newton"}
    scenario = dcm.load("censored-diffusion", overrides)
    summary = dcm.run(scenario).summary
    assert summary["emse_db"] > 30
    assert "w = 0" in scenario.get_result_warnings(summary)[0]


def test_undefended_attack_completes_with_warnings():
    attacks = [{"kind": "link", "nodes": [2], "size": 50}]
    scenario = dcm.load(RING, {"attacks": attacks, "estimator.combine": "uniform", "trials": 2})
    zero_estimate_warning, failed_trials_warning = run_and_list_warnings(scenario)
    assert f"w = 0, which gives {20 * math.log10(math.hypot(0.53, 0.41, 0.32)):+.1f}" in zero_estimate_warning
    assert failed_trials_warning.startswith("2 of 2 trials failed")


def test_sound_runs_have_no_warning(tmp_path):
    assert run_and_list_warnings(load_scenario()) == []
    assert run_and_list_warnings(dcm.load(RING, {"data.truth": [0.0, 0.0, 0.0]})) == []
    assert run_and_list_warnings(load_file_scenario(tmp_path, TABLE)) == []


@pytest.mark.parametrize("system", ["in-span", "loudspeaker"])
def test_zero_estimate_error_is_the_power_of_the_samples(system):
    source = dcm.load("censored-diffusion", {"data.system": system}).experiment.source
    noiseless = source.open_stream(np.random.default_rng(3))(5000).noiseless
    assert source.zero_estimate_error == pytest.approx(np.mean(noiseless**2), rel=0.02)
