import numpy as np
import pytest

import dcm
from dcm.diffusion.engine.forgery import OFFSET
from dcm.diffusion.engine.trial_inputs import TrialInputGenerator
from tests.diffusion.fixtures import build_experiment


def test_attack_respects_start_ramp_size_and_collusion():
    attack = {"kind": "link", "nodes": [2, 3], "size": 2.0, "start": 5, "ramp": 4, "collude": True}
    generator = TrialInputGenerator(build_experiment(attacks=[attack]), 0)
    forgeries = generator.generate_block(12).forgeries
    norms = np.linalg.norm(forgeries.coefficients[:, 0, OFFSET:], axis=1)
    assert norms == pytest.approx([0] * 5 + [0.5, 1, 1.5] + [2] * 4)
    assert (forgeries.coefficients[:, 0] == forgeries.coefficients[:, 1]).all()
    assert np.flatnonzero(generator.attack_schedule.attackers).tolist() == [1, 2]
    assert forgeries.is_active[4:6].tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize(("kind", "expected_receivers"), [("link", [0, 3, 4]), ("false-data", [0, 1, 3, 4])])
def test_only_false_data_corrupts_the_attackers_own_message(kind, expected_receivers):
    experiment = build_experiment(attacks=[{"kind": kind, "nodes": [2], "start": 1}])
    corrupt = TrialInputGenerator(experiment, 0).generate_block(2).corrupt
    receivers, senders = experiment.graph.links
    assert not corrupt[0].any()
    assert receivers[corrupt[1]].tolist() == expected_receivers
    assert (senders[corrupt[1]] == 1).all()


def test_forged_messages_count_towards_the_size_limit(monkeypatch):
    overrides = {"estimator.combine": "uniform"}
    monkeypatch.setattr("dcm.diffusion.experiment.MAX_TRIAL_ELEMENTS", 15 * 9)
    build_experiment(overrides, attacks=[])
    with pytest.raises(dcm.InputError, match="a trial would hold 144 numbers"):
        build_experiment(overrides, attacks=[{"kind": "link", "nodes": [2]}])
