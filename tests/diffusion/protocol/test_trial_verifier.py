import numpy as np
import pytest

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from dcm.diffusion.engine.trial_inputs import TrialInputGenerator
from dcm.diffusion.protocol.node import DiffusionNode
from dcm.diffusion.protocol.reception_log import ReceptionLog
from tests.diffusion.fixtures import SIGNED, load_scenario

AGGREGATORS = ["a1", "a2", "a3", "a4"]


def isolate_nodes(nodes, **keys):
    return {"partitions": [{"sides": [AGGREGATORS, nodes], "start": 5, "duration": 1000, **keys}]}


@pytest.fixture
def node_estimates(monkeypatch):
    """Record each node's estimate by round and node index, whether or not a record holds its result."""
    estimates, finish_round = {}, DiffusionNode._finish_round

    def finish_and_record(node):
        if actions := finish_round(node):
            estimates[node.round_number, node._node_index] = node._arrays.estimates[0].copy()
        return actions

    monkeypatch.setattr(DiffusionNode, "_finish_round", finish_and_record)
    return estimates


@pytest.mark.usefixtures("signed_results")
@pytest.mark.parametrize(
    "network",
    [
        {"loss": 0.1},
        {"loss": 0.2, "jitter": 0.002, "reorder": 0.2, "duplicate": 0.1, "corrupt": 0.05, "replay": 0.1},
        {"partitions": [{"sides": [["a2"], ["a1", "a3", "a4"]], "start": 5, "duration": 0.08}]},
    ],
)
def test_network_faults_affect_the_metrics_and_pass_the_audit(network, tmp_path):
    overrides = SIGNED | {"network": network, "attacks.1.kind": "stealth", "estimator.poll": 0.5, "trials": 1}
    result = dcm.run(load_scenario(overrides), tmp_path / "run")
    assert not result.summary.keys() & {"replayed_rounds", "false_estimates"}
    assert result.error[20] != run_trials(load_scenario(overrides).experiment).error[20]
    assert dcm.audit(tmp_path / "run").complete


def test_partition_to_the_last_signed_round_matches_a_naive_loop(tmp_path):
    overrides = {"topology": {"shape": "complete", "nodes": 5}, "data": {}, "attacks": [], "trials": 1}
    network = {"partitions": [{"sides": [["n3"], AGGREGATORS], "start": 5, "duration": 1000}]}
    scenario = load_scenario(SIGNED | overrides, estimator={"combine": "uniform"}, network=network)
    result, samples = dcm.run(scenario, tmp_path / "run"), TrialInputGenerator(scenario.experiment, 0)
    block, weights, expected = samples.generate_block(60), np.zeros((5, 3)), []
    for round_number, (u, d) in enumerate(zip(block.regressors, block.measurements, strict=True)):
        psi, links = weights + 0.03 * (d - (u * weights).sum(axis=1))[:, None] * u, np.ones((5, 5))
        if 5 <= round_number < 30:
            links[2], links[:, 2], links[2, 2] = 0, 0, 1
        weights = links @ psi / links.sum(axis=1, keepdims=True)
        expected.append(((weights - scenario.experiment.source.truth) ** 2).sum(axis=1).mean())
    assert result.error == pytest.approx(expected, rel=1e-12)
    assert dcm.audit(tmp_path / "run").complete


@pytest.mark.parametrize(
    "only", [{"only": ["result"]}, {"only": ["result"], "duration": 0.1}], ids=["permanent", "temporary"]
)
def test_neighbours_relay_the_receptions_of_a_node_whose_results_are_blocked(only, node_estimates, tmp_path):
    network = isolate_nodes(["n2"], **only)
    network["partitions"].append({"sides": [["n2"], ["n4"]], "start": 9, "duration": 1000})
    scenario = load_scenario(SIGNED, network=network, trials=1, estimator__combine="drift-guard")
    result, truth = dcm.run(scenario, tmp_path / "run"), scenario.experiment.source.truth
    estimates = np.array([[node_estimates[row, node] for node in range(15)] for row in range(30)])
    assert result.error[:30] == pytest.approx(((estimates - truth) ** 2).sum(axis=2).mean(axis=1), rel=1e-12)
    assert dcm.audit(tmp_path / "run").complete


@pytest.mark.usefixtures("signed_results")
@pytest.mark.parametrize("seed", range(6))
def test_every_recorded_result_is_reproduced_under_heavy_loss(seed):
    overrides = {"network": {"loss": 0.4}, "seed": seed, "rounds": 15, "signed_rounds": 15}
    summary = dcm.run(load_scenario(overrides, estimator__combine="uniform", attacks=[])).summary
    assert not summary.keys() & {"replayed_rounds", "false_estimates"}


def test_run_stops_if_nodes_may_have_cooperated_without_a_record(tmp_path):
    network = isolate_nodes([f"n{number}" for number in range(1, 16)], only=["result"])
    with pytest.raises(dcm.Stopped, match="do not determine trial 1 in round 6") as raised:
        dcm.run(load_scenario(SIGNED, network=network), tmp_path / "run")
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete) == (True, False)
    assert "msd_db" not in raised.value.result.summary
    assert len((tmp_path / "run" / "rounds.csv").read_text().splitlines()) == 1


def test_missing_receptions_stop_the_run_and_accuse_no_node(monkeypatch):
    monkeypatch.setattr(ReceptionLog, "truncate_entries", lambda log: ())
    overrides = {"network": isolate_nodes(["n2"], only=["call"]) | {"loss": 0.4}, "rounds": 15, "attacks": []}
    with pytest.raises(dcm.Stopped, match="cannot be recomputed") as raised:
        dcm.run(load_scenario(overrides, estimator__combine="uniform"))
    assert "false_estimates" not in raised.value.result.summary
