"""Every rule against an independent implementation, or against its results."""

import pytest
from benchmarks.censored import PEERS, build_experiment
from reproduce_resilient import ATTACKS, run_case

from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.engine.trial_inputs import TrialInputGenerator

# From an independent prototype, in the order of ATTACKS. None: rare trials dominate the mean.
REFERENCE_MSD_DB = {
    "no cooperation": (-27.3, 2.7, -7.9, -27.3, -27.3),
    "M-DLMS": (-34.6, -4.3, -15.7, 15.0, -3.3),
    "oracle": (-34.6, -33.4, -33.4, -33.4, -33.4),
    "S-DLMS stand-in": (-34.5, -33.4, -32.6, None, -33.2),
    "correntropy in adapt": (-36.0, -34.2, -35.3, 18.0, -1.6),
    "correntropy in combine": (-35.3, -30.5, -33.5, -33.5, -33.9),
    "median": (-34.9, None, -32.2, None, -31.7),
    "trimmed mean": (-35.1, None, -29.4, None, None),
    "W-SVDD, poll 1": (-36.9, -32.7, -34.7, -34.7, -34.7),
    "W-SVDD, poll 1/2": (-36.0, None, -35.1, -35.1, -35.1),
    "W-SVDD, poll 1/3": (-31.7, None, -31.5, -31.6, -31.6),
    "drift-guard": (-34.8, -33.6, -33.6, -33.6, -33.6),
}


@pytest.mark.parametrize("rule", REFERENCE_MSD_DB)
def test_combine_rule_matches_the_reference_msd(rule):
    for attack, expected in zip(ATTACKS, REFERENCE_MSD_DB[rule], strict=True):
        if expected is not None:
            # If an attack succeeds, its random size determines the error, which takes more trials to average.
            result = run_case(rule, attack, trials=12 if expected < -30 else 50)
            assert result.summary["msd_db"] == pytest.approx(expected, abs=0.7), attack


@pytest.mark.parametrize("adapt", PEERS)
def test_adapt_rule_matches_a_numpy_loop(adapt):
    experiment, run_naive_loop = build_experiment(adapt, 120), PEERS[adapt][1]
    block, trial = TrialInputGenerator(experiment, 0).generate_block(120), Trial(experiment, 0)
    trial.run_until(7)  # the result must not depend on the block boundaries
    trial.run_until(120)
    assert trial.arrays.estimates[:, :21] == pytest.approx(run_naive_loop(experiment, block), abs=1e-9)
