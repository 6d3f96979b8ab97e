"""A node that signs a false estimate is a recorded outcome."""

import numpy as np
import pytest

import dcm
from dcm.diffusion.protocol.computation import NodeResult
from dcm.diffusion.protocol.node import DiffusionNode
from dcm.diffusion.protocol.node_factory import NodeFactory
from dcm.diffusion.protocol.trial_verifier import TrialVerifier
from tests.diffusion.fixtures import SIGNED, load_scenario

IMPURE_PLUGIN = """
@dcm.combine_rule
def noisy(node, inbox):
    dcm.average(node, inbox)
    node.shared[0] += 0.01 * np.random.random()
"""
OVERRIDES = SIGNED | {"estimator.combine": "uniform", "attacks": [], "signed_rounds": 16, "trials": 1}


def install_faulty_node(monkeypatch, fault, name="n1", round_number=12):
    finish_round, send_estimate, encode = (
        DiffusionNode._finish_round,
        DiffusionNode._send_estimate,
        NodeResult.encode,
    )
    is_faulty = False

    def send_false_estimate(node, *arguments):
        message = node._arrays.messages[0]
        genuine = message.copy()
        if (node.name, node.round_number) == (name, round_number) and fault in ("message", "adapt"):
            message += 0.5
        actions = send_estimate(node, *arguments)
        if fault == "message":
            message[:] = genuine
        return actions

    def select_faulty_node(node):
        nonlocal is_faulty
        is_faulty = (node.name, node.round_number) == (name, round_number)
        return finish_round(node)

    def encode_false_result(result):
        if is_faulty and fault == "malformed":
            return b"malformed"
        if is_faulty and fault == "state":
            result.estimate[:] += 0.5
        changes = {
            "estimate": {"estimate": result.estimate + 1e-6},
            "nan": {"estimate": result.estimate * np.nan},
            "rejected": {"rejected": ~result.rejected},
        }
        return encode(result._replace(**changes.get(fault, {})) if is_faulty else result)

    monkeypatch.setattr(DiffusionNode, "_send_estimate", send_false_estimate)
    monkeypatch.setattr(DiffusionNode, "_finish_round", select_faulty_node)
    monkeypatch.setattr(NodeResult, "encode", encode_false_result)


@pytest.mark.parametrize("fault", ["estimate", "nan", "rejected", "malformed", "state", "message", "adapt"])
def test_only_the_liar_is_named_and_no_figure_uses_its_estimate(fault, monkeypatch, tmp_path):
    scenario = load_scenario(OVERRIDES)
    with monkeypatch.context() as patch:
        install_faulty_node(patch, fault)
        result = dcm.run(scenario, tmp_path / "run")
    assert result.summary["false_estimates"] == {"n1": 12}
    assert [
        (row["node"], row["false_estimate_round"]) for row in result.nodes if row["false_estimate_round"]
    ] == [("n1", 12)]
    assert (
        result.error.tolist()
        == dcm.run(load_scenario(OVERRIDES, signature="none", signed_rounds=0)).error.tolist()
    )
    audit = dcm.audit(tmp_path / "run")
    assert audit.complete
    assert any("n1 in round 12" in warning for warning in audit.warnings)


@pytest.mark.parametrize("fault", ["state", "message", "adapt"])
def test_liar_is_named_on_a_complete_graph(fault, monkeypatch):
    install_faulty_node(monkeypatch, fault)
    result = dcm.run(load_scenario(OVERRIDES, topology={"shape": "complete", "nodes": 4}, data={}))
    assert result.summary["false_estimates"] == {"n1": 12}


def test_liar_is_named_after_another_node_has_disconnected(monkeypatch):
    partition = {"sides": [["n2"], ["a1", "a2", "a3", "a4"]], "start": 3, "duration": 1000}
    install_faulty_node(monkeypatch, "state")
    result = dcm.run(load_scenario(OVERRIDES, network={"partitions": [partition]}))
    assert result.summary["false_estimates"] == {"n1": 12}


def test_audit_rejects_a_directory_that_hides_a_liar(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        install_faulty_node(patch, "estimate")
        patch.setattr(TrialVerifier, "false_estimates", {})
        dcm.run(load_scenario(OVERRIDES), tmp_path / "run")
    assert dcm.audit(tmp_path / "run").finding.file == "nodes.csv"


def test_impure_rule_is_an_input_error_only_if_the_nodes_are_local(plugin, monkeypatch):
    plugin(IMPURE_PLUGIN)
    scenario = load_scenario(OVERRIDES | {"estimator.combine": "noisy"})
    with pytest.raises(dcm.InputError, match=r"in round 0, .* may depend only on its arguments"):
        dcm.run(scenario)
    monkeypatch.setattr(NodeFactory, "has_created_nodes", lambda factory: False)
    assert set(dcm.run(scenario).summary["false_estimates"].values()) == {0}
