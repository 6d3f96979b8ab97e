"""Streams of the kind `znn`, through `dcm.run`, the audit, proofs and replays."""

from copy import replace

import numpy as np
import pytest

import dcm
from dcm.messages.keys import Secp256k1Scheme
from dcm.messages.serialization import decode, encode
from dcm.runs.genesis_config import GenesisConfig
from dcm.runs.genesis_terms import get_deployment_parameters

SCENARIO = {
    "kind": "znn",
    "period": 0.1,
    "signature": "ed25519",
    "ledger": "none",
    "equation": {},
    "stream": {"shapes": {"P": [1, 1], "Q": [1, 1]}, "timeout": 5},
    "groups": [{"model": "znn1", "workers": 1}] * 4,
}
ROWS = [{"t": 0.1 * index, "P": [[2.0]], "Q": [[1 + 0.1 * index]]} for index in range(4)]


def test_input_and_stream_table_need_each_other(tmp_path):
    with pytest.raises(dcm.InputError, match="needs samples"):
        dcm.run(SCENARIO, tmp_path / "run")
    with pytest.raises(dcm.InputError, match="takes no --input"):
        dcm.run("paper", tmp_path / "run", input=ROWS)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([{"kind": "equivocate", "round": 1}], "name the aggregators"),
        ([{"kind": "late", "round": 1, "side": ["a9"]}], "a9"),
        ([{"kind": "late", "round": 1}, {"kind": "silent", "round": 1}], "has a fault already"),
    ],
)
def test_invalid_source_fault_is_rejected(faults, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.run(SCENARIO | {"network": {"source_faults": faults}}, input=ROWS)


def test_stream_with_a_replacement_is_audited_proven_and_replayed(tmp_path):
    path, scenario = tmp_path / "run", SCENARIO | {"replacements": [{"node": "a2", "round": 1}]}
    result = dcm.run(scenario, path, input=ROWS, isolated=True)
    assert (result.summary["rounds"], result.summary["replaced_aggregators"]) == (5, ["a2"])
    assert dcm.audit(path).complete
    assert not dcm.reproduce(path).different
    last, final = (
        dcm.verify_proof(dcm.export_proof(path, number), genesis=result.summary["genesis"])
        for number in (3, 4)
    )
    assert (last.stream_ending, final.stream_ending) == (None, "complete")
    assert np.array_equal(last.solution, final.solution)
    assert last.solution.item() == pytest.approx(1.4 / 2)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"kind": "silent"}, "timeout"), ({"kind": "equivocate", "side": ["a1", "a2"]}, "source equivocation")],
)
def test_faulty_source_leaves_a_sound_stopped_run(fault, reason, tmp_path):
    scenario = SCENARIO | {"network": {"source_faults": [fault | {"round": 2}]}}
    with pytest.raises(dcm.Stopped, match=f"{reason}.* in round 2") as raised:
        dcm.run(scenario, tmp_path / "run", input=ROWS)
    assert not any(node["marks"] for node in raised.value.result.nodes)
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete, audit.rounds) == (True, False, 3)


def test_genesis_commits_to_the_source_key(tmp_path):
    dcm.run(SCENARIO, tmp_path / "run", input=ROWS[:1])
    config_path = tmp_path / "run" / "evidence" / "charter.bin"
    config = decode(config_path.read_bytes(), GenesisConfig)
    changed_config = replace(config, source=Secp256k1Scheme().generate_key().public.data)
    assert get_deployment_parameters(changed_config) != get_deployment_parameters(config)
    config_path.write_bytes(encode(changed_config))
    assert dcm.audit(tmp_path / "run").finding.rule == "deployment"
