import numpy as np
import pytest

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.protocol.node import DiffusionNode
from dcm.messages.envelope import MessageKind
from tests.diffusion.fixtures import SIGNED, load_scenario


@pytest.mark.parametrize(
    "overrides",
    [
        {"estimator.poll": 0.5},
        {"estimator.combine": "drift-guard", "attacks.1.kind": "stealth"},
        {"estimator.combine": "s-dlms", "attacks.1.redraw": True},
        {"estimator.combine": "correntropy-adapt", "attacks.1.kind": "false-data", "attacks.1.ramp": 10},
        {"estimator.combine": "oracle", "attacks.1.start": 9},
        {"estimator.combine": "metropolis", "attacks.1.kind": "non-finite"},
    ],
)
def test_signed_trial_equals_compiled_trial_bit_for_bit(overrides, signed_results):
    scenario = load_scenario(SIGNED | overrides)
    result, trial = dcm.run(scenario), Trial(scenario.experiment, 0)
    for round_number in range(30):
        trial.run_until(round_number + 1)
        estimates = np.array([signed_results[round_number, index].estimate for index in range(15)])
        assert estimates.tobytes() == trial.arrays.estimates.tobytes()
    assert result.error.tobytes() == run_trials(scenario.experiment, 3).error.tobytes()


def test_unpolled_estimates_are_not_sent(monkeypatch):
    received_kinds, receive = [], DiffusionNode.receive

    def record_and_receive(node, message):
        received_kinds.append(message.kind)
        return receive(node, message)

    monkeypatch.setattr(DiffusionNode, "receive", record_and_receive)
    dcm.run(load_scenario(rounds=11, signed_rounds=11, estimator__poll=1 / 3))
    assert received_kinds.count(MessageKind.ESTIMATE) == 52 + 10 * 15  # all links, then one per node


def test_signature_scheme_changes_no_number():
    overrides = {"network.loss": 0.1, "rounds": 20}
    unsigned, signed = dcm.run(load_scenario(overrides)), dcm.run(load_scenario(overrides, signature="dsa"))
    assert unsigned.error.tolist() == signed.error.tolist()
