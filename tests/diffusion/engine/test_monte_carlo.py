import tracemalloc

import numpy as np
import pytest

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from tests.diffusion.fixtures import MIXED_ATTACKS, build_experiment, load_scenario


def test_thread_count_changes_no_bit():
    serial, parallel = (run_trials(build_experiment(MIXED_ATTACKS), 9, threads=count) for count in (1, 3))
    assert serial.error.tobytes() == parallel.error.tobytes()
    assert serial.compute_summary() == parallel.compute_summary()


def test_peak_memory_is_independent_of_trial_count():
    experiment, peaks = build_experiment(estimator__combine="uniform"), []
    for trial_count in (1, 4, 40):
        tracemalloc.start()
        run_trials(experiment, trial_count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_divergence_stops_the_run_with_an_explanation(tmp_path):
    scenario = load_scenario(attacks=[], estimator__combine="uniform", estimator__step=1.5, trials=3)
    with pytest.raises(
        dcm.InputError, match=r"3 of 3 trials diverged.*lower estimator.step from 1.5"
    ) as raised:
        dcm.run(scenario, tmp_path / "run")
    assert raised.value.result.summary["msd_db"] is None
    assert np.isfinite(raised.value.result.error).all()
    assert "nan" not in (tmp_path / "run" / "nodes.csv").read_text()


def test_trials_that_end_above_the_initial_error_count_as_failed():
    assert run_trials(build_experiment(estimator__combine="uniform"), 3).failed_trials == 3


def test_ten_thousand_nodes_converge():
    topology = {"shape": "geometric", "nodes": 10_000}
    scenario = load_scenario(topology=topology, data={}, attacks=[], estimator__combine="uniform", rounds=200)
    assert dcm.run(scenario).summary["msd_db"] < -35
