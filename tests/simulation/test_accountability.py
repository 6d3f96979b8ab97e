"""Whole runs in which aggregators are proven faulty and replaced."""

import json
import shutil

import pytest
from msgspec.structs import replace

import dcm
from dcm.consensus.faults import read_faults
from dcm.consensus.report import GroupReport
from dcm.messages.envelope import Message, decode_unverified
from dcm.messages.serialization import decode, encode
from dcm.runs.chain_committee import read_committee, read_equivocators
from dcm.runs.evidence import EvidenceEntry
from dcm.runs.summary import write_summary
from dcm.storage.frame_log import FrameWriter
from tests.auditing.findings import locate_finding
from tests.diffusion.fixtures import SIGNED, load_scenario
from tests.support.runs import run_unsigned

GROUPS = [{"model": "znn1", "workers": 2}] * 4


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A finished run that replaces the equivocating a3, and rotates the key of a1."""
    settings = {
        "rounds": 14,
        "groups": GROUPS,
        "signature": "ed25519",
        "attacks": [{"kind": "equivocate", "nodes": ["a3"]}],
        "replacements": [{"node": "a3", "round": 5}, {"node": "a1", "round": 9}],
    }
    with dcm.deploy(
        dcm.load("paper", settings), tmp_path_factory.mktemp("accountability") / "run"
    ) as deployment:
        deployment.run(isolated=True)
        yield deployment


@pytest.fixture
def run_directory(deployment, tmp_path):
    return shutil.copytree(deployment.recorder.path, tmp_path / "copy")


def reseal_summary(deployment, path, signer, **changes):
    summary = json.loads((path / "summary.json").read_text()) | changes
    del summary["seal"]
    key = deployment.private_keys[deployment.recorder.statistics.next_round.keys[signer].data]
    write_summary(path, summary, deployment.genesis_config, signer, key)


def test_faulty_aggregator_is_named_by_the_summary_the_audit_and_the_chain(deployment):
    path, client = deployment.recorder.path, deployment.ledger.client
    summary, audit = json.loads((path / "summary.json").read_text()), dcm.audit(path)
    assert (summary["faulty_aggregators"], summary["replaced_aggregators"]) == (["a3"], ["a3", "a1"])
    assert (audit.complete, audit.rounds_on_ledger) == (True, 14)
    assert any("a3 signed two different PREPARE votes" in note for note in audit.notes)
    committee = read_committee(client)
    assert (committee.names, deployment.lagging_aggregators) == (("a1.2", "a2", "a3.2", "a4"), [])
    assert list(read_equivocators(client, committee)) == ["a3"]


def test_show_explains_the_proof_and_the_replacement(deployment):
    path = deployment.recorder.path
    assert dict(dcm.show(path)[0].rows)["faulty aggregators"] == "a3"
    rows = dcm.show(path, node="a3")[0].rows
    assert ("replaced", "in round 5, by a3.2") in rows
    assert any(label == "faulty" and "two different reports" in text for label, text in rows)
    assert dict(dcm.show(path, node="a3.2")[0].rows)["faulty"] == "not proven"
    assert [row[0] for row in dcm.show(path, round=13)[1].rows] == ["a1.2", "a2", "a3.2", "a4"]


@pytest.mark.parametrize(
    ("signer", "changes", "rule"),
    [
        ("a2", {"faulty_aggregators": []}, "reported"),
        ("a2", {"faulty_aggregators": ["a3", "a3.2"]}, "reported"),
        ("a1", {}, "seal"),
    ],
)
def test_audit_rejects_a_resealed_summary(deployment, run_directory, signer, changes, rule):
    reseal_summary(deployment, run_directory, signer, **changes)
    assert locate_finding(run_directory) == ("summary.json", None, rule)


def test_audit_finds_a_proof_that_its_reporters_removed(deployment, run_directory):
    last_round = deployment.recorder.statistics.next_round
    round_number = last_round.faults[0].recorded_round

    def remove_proof(raw_report):
        report = decode_unverified(raw_report)
        payload = encode(replace(decode(report.payload, GroupReport), proof=()))
        key = deployment.private_keys[last_round.keys[report.sender].data]
        return last_round.committee.codec.sign_message(Message(*report[:3], payload), key)

    with (run_directory / "evidence/rounds.bin").open("r+b", 0) as file:
        log = FrameWriter(file)
        entries = [decode(frame, EvidenceEntry) for frame in log]
        decision = entries[round_number].decision
        assert read_faults(decision)
        proposal = replace(decision.proposal, reports=tuple(map(remove_proof, decision.proposal.reports)))
        entries[round_number] = replace(entries[round_number], decision=replace(decision, proposal=proposal))
        log.clear()
        for entry in entries:
            log.append(encode(entry))
    assert locate_finding(run_directory) == ("evidence/rounds.bin", round_number, "evidence")


@pytest.mark.parametrize(
    ("attack", "expected"), [("lie", ["a2"]), ("frame", ["a2"]), ("crash", []), ("censor", [])]
)
def test_replacement_restores_the_group_of_a_faulty_aggregator(attack, expected):
    result = run_unsigned(
        rounds=30,
        groups=GROUPS,
        attacks=[{"kind": attack, "nodes": ["a2"]}],
        replacements=[{"node": "a2", "round": 20}],
    )
    assert result.summary["faulty_aggregators"] == expected
    assert (result.weights[:21, 1] == 0).all()
    assert (result.weights[25:, 1] > 0).all()


def test_whole_committee_can_be_replaced():
    replacements = [{"node": name, "round": 20} for name in ("a1", "a2", "a3", "a4", "a1.2")]
    result = run_unsigned(rounds=40, groups=GROUPS, replacements=replacements, network__loss=0.1)
    assert set(result.summary["successors"]) == {"a1.2", "a1.3", "a2.2", "a3.2", "a4.2"}
    assert result.summary["faulty_aggregators"] == []
    assert (result.weights[-8:].max(axis=0) > 0).all()


def test_diffusion_nodes_follow_a_replacement(tmp_path):
    dcm.run(load_scenario(SIGNED, replacements=[{"node": "a1", "round": 3}]), tmp_path / "run")
    assert dcm.audit(tmp_path / "run").complete
    assert "a1.2" in {row[0] for row in dcm.show(tmp_path / "run", round=20)[-1].rows}


def test_replacement_that_cannot_take_effect_is_rejected():
    with pytest.raises(dcm.InputError, match=r"replacements\.2\.round.*round 10, and the last round is 9"):
        run_unsigned(rounds=10, replacements=[{"node": "a1", "round": 8}, {"node": "a2", "round": 8}])
