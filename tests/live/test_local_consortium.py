import os
import signal

import numpy as np
import pytest
from anvil_node import Anvil
from fault_injection.chaos import run_with_kills

import dcm
from tests.live.process_queries import is_running

SMALL_CONSORTIUM = {
    "groups": [{"model": f"znn{number}", "workers": 1} for number in (1, 2, 3, 4)],
    "aggregation.screen": "verify",
}
WITHOUT_TIMEOUTS = {"pace": 0, "tick": 20}


def test_a_live_run_gives_the_simulators_results(tmp_path):
    scenario, pids = dcm.load("paper", {**SMALL_CONSORTIUM, "rounds": 30, "equation.noise": 1e-3}), {}
    live_result = dcm.up(scenario, tmp_path / "run", started=pids.__setitem__, **WITHOUT_TIMEOUTS)
    simulated_result = dcm.run(scenario)
    assert live_result.solution.tobytes() == simulated_result.solution.tobytes()
    assert live_result.nodes == simulated_result.nodes
    assert live_result.latency.shape == (30,)
    assert dcm.audit(tmp_path / "run").complete
    assert len(set(pids.values())) == 8
    assert not any(map(is_running, pids.values()))
    assert not [path for path in tmp_path.rglob("*") if "key" in path.name]


def test_workers_reconnect_to_a_restarted_aggregator():
    pids = {}

    def kill_aggregator(completed, total):
        if completed == 5:
            os.kill(pids["a1"], signal.SIGKILL)

    scenario = dcm.load("paper", {"groups": [{"model": "znn1", "workers": 2}], "rounds": 60})
    result = dcm.up(scenario, started=pids.__setitem__, progress=kill_aggregator, pace=0.02, tick=1)
    assert result.weights[-1] == 1


def test_scheduled_replacements_take_effect_and_the_workers_follow(tmp_path):
    overrides = {
        **SMALL_CONSORTIUM,
        "rounds": 80,
        "signature": "ed25519",
        "attacks": [{"kind": "crash", "nodes": ["a1"], "start": 2}],  # so it announces no successor
        "replacements": [{"node": "a1", "round": 4}, {"node": "a3", "round": 10}],
    }
    result = dcm.up(dcm.load("paper", overrides), tmp_path / "run", pace=0.05)
    assert result.summary["replaced_aggregators"] == ["a1", "a3"]
    assert dcm.audit(tmp_path / "run").complete
    last_results = [row[:2] for row in dcm.show(tmp_path / "run", round=79)[-1].rows]
    assert last_results == [("a1.2", "w1.1"), ("a2", "w2.1"), ("a3.2", "w3.1"), ("a4", "w4.1")]


def test_a_sole_aggregator_rotates_its_key_twice():
    replacements = [{"node": "a1", "round": 20}, {"node": "a1.2", "round": 24}]
    overrides = {"groups": [{"model": "znn1", "workers": 1}], "signature": "ed25519", "ledger": "none"}
    result = dcm.up(dcm.load("paper", {**overrides, "rounds": 40, "replacements": replacements}), pace=0)
    assert result.summary["replaced_aggregators"] == ["a1", "a1.2"]
    assert result.weights[-1] == 1


def test_a_killed_diffusion_node_resumes_from_its_journal(tmp_path):
    settings = {"rounds": 60, "signed_rounds": 60, "trials": 1, "signature": "ed25519"}
    scenario = dcm.load({"kind": "diffusion", "topology": {"shape": "ring", "nodes": 4}, **settings})
    simulated_result = dcm.run(scenario)  # first, so that no compilation delays the progress callback
    pids, killed_pids = {}, []

    def kill_node(completed, total):
        if completed == 10:
            os.kill(pids["n2"], signal.SIGKILL)
            killed_pids.append(pids["n2"])

    run_directory = tmp_path / "run"
    result = dcm.up(scenario, run_directory, started=pids.__setitem__, progress=kill_node, pace=0.1, tick=0.5)
    assert killed_pids != [pids["n2"]]
    assert result.error[:10].tobytes() == simulated_result.error[:10].tobytes()
    # The audit replays each node's arithmetic, so a node that had lost its estimate would fail it.
    assert dcm.audit(run_directory).complete
    assert "n2" in str(dcm.show(run_directory, round=59)[-1].rows)


def test_a_run_survives_kills_a_chain_restart_and_a_joining_attacker(tmp_path):
    attack = {"kind": "bias", "nodes": ["w1.2"], "start": 0}
    overrides = {**SMALL_CONSORTIUM, "rounds": 200, "joins": [{"group": 1, "round": 0}], "attacks": [attack]}
    overrides["stake.deposit"] = 10**16
    with Anvil() as anvil:
        # This seed's last kill is in round 98, which leaves a loaded machine time for the restart.
        result, killed_names = run_with_kills(
            anvil, dcm.load("paper", overrides), tmp_path / "run", 4, seed=8, max_outage=1.5, pace=0.1
        )
        assert (len(killed_names), result.summary["silenced"]) == (5, ["w1.2"])
        assert np.median(result.error) < 0.02
        deposits = dcm.show_stake(result.summary["contract"], rpc=anvil.url).deposits
        assert [(deposit.worker, deposit.status) for deposit in deposits] == [("w1.2", "burned")]
        worker_fields = dict(dcm.show(result.summary["contract"], node="w1.2", rpc=anvil.url)[0].rows)
    assert worker_fields["silenced"].startswith(f"in round {result.nodes[-1]['silenced']}, ")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"signature": "none", "ledger": "none"}, "anyone could forge"),
        ({"network.corrupt": 0.1}, "network.corrupt is simulated"),
        ({"joins": [{"group": 1, "round": 5}]}, "registers by JSON-RPC"),
        ({"groups.1.workers": 500}, "519 nodes exceed the limit of 256"),
    ],
)
def test_a_scenario_that_cannot_run_live_is_rejected(overrides, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        dcm.up(dcm.load("paper", overrides), tmp_path / "run")
    assert not list(tmp_path.iterdir())
