import numpy as np
import pytest

import dcm
from tests.support.runs import run_signed, run_unsigned

ALL_FAULTS = {"loss": 0.1, "jitter": 0.002, "reorder": 0.1, "duplicate": 0.1, "corrupt": 0.1, "replay": 0.2}


def test_results_depend_on_the_seed_but_not_on_the_signature_scheme():
    overrides = {"rounds": 12, "network": ALL_FAULTS, "equation.noise": 1e-3, "attacks.1.start": 0}
    results = [
        run_unsigned("byzantine", **overrides),
        run_signed("byzantine", **overrides),
        run_signed("byzantine", **overrides, signature="dsa", ledger="none"),
    ]
    assert len({result.solution.tobytes() + result.weights.tobytes() for result in results}) == 1
    assert len({result.summary["view_changes"] for result in results}) == 1
    assert len({result.summary["head"] for result in results}) == 3
    assert not np.array_equal(run_unsigned("byzantine", **overrides, seed=1).solution, results[0].solution)


def test_network_faults_do_not_mark_workers():
    result = run_signed(rounds=25, network=ALL_FAULTS, aggregation__screen="verify")
    assert not any(node["marks"] or node["silenced"] for node in result.nodes)
    assert result.summary["mae"] == pytest.approx(run_unsigned(rounds=25).summary["mae"], rel=0.2)


def test_message_flood_ends_the_run(plugin, monkeypatch):
    monkeypatch.setattr("dcm.network.simulator.MAX_PENDING_EVENTS", 5000)
    plugin("""
from dcm.messages.node import Relay

@dcm.aggregator_attack
def flood(turn):
    return [*turn.actions, *[Relay(["a1"], turn.received)] * 2 * bool(turn.received)]
""")
    with pytest.raises(dcm.InputError, match="flooded"):
        run_unsigned(rounds=50, attacks=[{"kind": "flood", "nodes": ["a1"]}])
