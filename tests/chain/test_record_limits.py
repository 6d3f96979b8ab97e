"""The largest records that consensus can build fit into a block of 4.7M gas."""

import numpy as np
import pytest

import dcm
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain
from dcm.consensus.record_limits import RECORD_LIMITS
from dcm.messages.record_body import MAX_ON_CHAIN_ENTRIES, RecordBody
from dcm.znn.scenario import MAX_GROUPS
from tests.chain.consortium import Consortium, create_admission
from tests.chain.runs import connect_web3, load_scenario, read_round_events

BLOCK_GAS_LIMIT = 4_700_000


@pytest.mark.parametrize("name_size", [31, 256])
def test_worst_record_and_its_batches_fit(anvil, name_size):
    names = [f"{index:x>{name_size}}" for index in range(2 * 64 if name_size < 32 else 16)]
    founders = [create_admission(name) for name in names]
    consortium = Consortium(
        founders=founders, chain=RpcChain(anvil.url, TEST_KEYS[0]), signer_count=MAX_GROUPS
    )
    anvil.send_request("evm_setBlockGasLimit", hex(BLOCK_GAS_LIMIT))
    anvil.send_request("evm_mine")
    try:
        weights = np.ones(MAX_GROUPS)
        body = RecordBody(np.full((8, 8), 0.1), weights, weights, []).encode()[0]  # `submit` stores it
        body = body.ljust(RECORD_LIMITS.max_body_size, b"\xff")
        records = [consortium.certify_next_record(body, vote_count=MAX_GROUPS) for _ in range(12)]
        silenced = RECORD_LIMITS.limit_silencings(names)
        admitted = [create_admission(f"w64.{index}", 64) for index in range(RECORD_LIMITS.max_admissions)]
        replaced = [(1, b"\x77" * 20, b"\xff" * 512)]
        records.append(
            consortium.certify_next_record(
                body, admitted=admitted, silenced=silenced, replaced=replaced, vote_count=MAX_GROUPS
            )
        )
        consortium.ledger.submit_records(records)
    finally:
        anvil.send_request("evm_setBlockGasLimit", hex(30_000_000))
    assert list(consortium.ledger.get_silenced_workers()) == names[: len(silenced)] != []
    assert max(consortium.ledger.get_gas_by_transaction().values()) < BLOCK_GAS_LIMIT


def test_compact_body_is_within_the_limit():
    groups = np.ones(MAX_GROUPS)
    content = RecordBody(
        np.ones((MAX_ON_CHAIN_ENTRIES, 1)), groups, groups, ["w1.1"] * 4096, b"", bytes(160_000)
    )
    assert len(content.encode_compact()[0]) <= RECORD_LIMITS.max_body_size


def test_silencings_admissions_and_marks_beyond_the_limits_are_not_lost(anvil, tmp_path):
    groups = [{"model": "znn1", "workers": 37, "spare_seats": 4}] * 5
    attackers = [f"w{group}.{index}" for group in range(1, 6) for index in range(2, 38)]
    scenario = load_scenario(
        anvil.url,
        rounds=13,
        aggregation={"screen": "verify"},
        groups=groups,
        attacks=[{"kind": "bias", "nodes": attackers}],
        joins=[{"group": group, "round": 1, "workers": 4} for group in range(1, 6)],
    )
    summary = dcm.run(scenario, tmp_path / "run").summary
    events = [event.args for event in read_round_events(connect_web3(anvil), summary["contract"])]
    assert [len(event.silenced) for event in events if event.silenced] == [64, 64, 52]
    assert [len(event.admitted) for event in events if event.admitted] == [16, 4]
    assert max(len(event.body) for event in events) <= RECORD_LIMITS.max_body_size
    assert dcm.audit(tmp_path / "run", rpc=anvil.url).complete

    for query in {}, {"round": 0}, {"node": "w1.2"}:
        assert "evidence only" in str(dcm.show(summary["contract"], rpc=anvil.url, **query))
    assert "rounds 0-9" in str(dcm.show(tmp_path / "run", node="w1.2"))
