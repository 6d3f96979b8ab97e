import struct
from pathlib import Path

import pytest
from eth_abi import encode
from eth_utils import keccak

from chain.abi import ABI
from chain.batching import MAX_BATCH_GAS
from chain.builds import get_build
from chain.client import LedgerClient
from chain.embedded import EmbeddedChain
from chain.types import ChainError, DeploymentParameters, Registration, RoundEvent
from tests.chain.consortium import FOUNDERS, Consortium, create_admission
from tests.chain.npm_nodes import on_every_backend

BODY_FIELDS = [2, 1, struct.pack("<2d", 0.5, -3), struct.pack("<d", 1), b"", ["w1.1"], b"a" * 32, b"notes"]
BODY = encode(["uint32", "uint32", "bytes", "bytes", "bytes", "string[]", "bytes32", "bytes"], BODY_FIELDS)


@pytest.fixture
def consortium(create_chain):
    return Consortium(chain=create_chain())


def get_gas_per_block(chain, from_block):
    block_numbers = range(from_block, chain.get_block().number + 1)
    return [chain.web3.eth.get_block(block_number).gasUsed for block_number in block_numbers]


def test_genesis_covers_the_parameters_and_each_founder_regardless_of_batching(consortium, create_chain):
    parameters = consortium.parameters
    types = ["bytes32", "bytes32", "address[]", "bytes", "uint32"]
    digest = keccak(encode(types, [*parameters, len(FOUNDERS)]))
    ledger = LedgerClient.deploy(create_chain(), parameters, len(FOUNDERS))
    for founder in FOUNDERS:
        assert ledger.get_head() == digest
        with pytest.raises(ChainError, match="FoundersMissing"):
            ledger.get_genesis()
        ledger.admit_founders([founder])
        digest = keccak(encode(["bytes32", "string", "uint16", "bytes32"], [digest, *founder]))

    consortium.ledger.submit_records([consortium.certify_next_record()])
    assert ledger.get_genesis() == consortium.ledger.get_genesis() == digest
    assert get_build().compute_genesis(parameters, FOUNDERS) == digest
    assert ledger.get_founders() == consortium.ledger.get_founders() == FOUNDERS
    assert ledger.get_deployment_parameters() == parameters


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"aggregators": ()}, r"InvalidAggregatorCount\(count=0\)"),
        ({"aggregators": tuple(number.to_bytes(20) for number in range(1, 258))}, r"Count\(count=257\)"),
        ({"aggregators": (bytes(20),)}, r"InvalidAggregator\(aggregator=0x0000"),
        ({"aggregators": (b"\x01" * 20,) * 2}, r"InvalidAggregator\(aggregator=0x0101"),
        ({"aggregators": (b"short",)}, "does not fit"),
        ({"run_id": b"short"}, "run_id must have 32 bytes, not 5"),
    ],
)
def test_invalid_deployment_parameters_are_rejected(create_chain, overrides, message):
    parameters = DeploymentParameters(bytes(32), bytes(32), (b"\x01" * 20,), b"")._replace(**overrides)
    with pytest.raises(ChainError, match=message):
        LedgerClient.deploy(create_chain(), parameters, 0)


def test_maximum_number_of_aggregators_can_be_deployed(create_chain):
    aggregators = tuple(number.to_bytes(20) for number in range(1, 257))
    parameters = DeploymentParameters(bytes(32), bytes(32), aggregators, b"\xff" * 900)
    assert LedgerClient.deploy(create_chain(), parameters, 0).get_deployment_parameters() == parameters


@on_every_backend
def test_rounds_are_read_as_certified(consortium):
    ledger, admission = consortium.ledger, create_admission("wörker " * 9, 4)
    records = [
        consortium.certify_next_record(b"first"),
        consortium.certify_next_record(b"second", admitted=[admission], silenced=["w1.2", "unknown"]),
        consortium.certify_next_record(b"", is_final=True, silenced=[admission.worker, "w1.2"], view=7),
    ]
    digests = [keccak(certified.record) for certified in records]
    ledger.submit_records(records[:1])
    assert (ledger.get_record_digests(), ledger.is_finished()) == (digests[:1], False)
    ledger.submit_records(records)

    assert ledger.round(1) == RoundEvent(
        1, digests[1], False, (admission,), ("w1.2", "unknown"), keccak(b"second"), b"second"
    )
    assert ledger.round(0) == RoundEvent(0, digests[0], False, (), (), keccak(b"first"), b"first")
    assert ledger.round(2).final
    for reader in (ledger, LedgerClient(consortium.chain, ledger.address)):
        for first_round in range(5):
            assert list(reader.iterate_rounds(first_round)) == list(map(ledger.round, range(first_round, 3)))
    assert ledger.get_record_digests() == digests
    assert (ledger.rounds(), ledger.get_head(), ledger.is_finished()) == (3, digests[2], True)
    assert ledger.get_silenced_workers() == {"w1.2": 1, admission.worker: 2}
    for round_number in (-1, 3):
        with pytest.raises(ChainError, match=f"round {round_number} is not on the ledger"):
            ledger.round(round_number)


def test_worker_id_with_invalid_utf8_is_readable(consortium):
    record = consortium.certify_next_record(silenced=["????"]).record.replace(b"????", b"w\xff\xfe1")
    consortium.ledger.submit_records([consortium.sign_record(record)])
    assert consortium.ledger.round(0).silenced == (r"w\xff\xfe1",)


@on_every_backend
def test_revert_reports_its_reason_and_mines_no_block(consortium):
    height = consortium.chain.get_block().number
    with pytest.raises(ChainError, match=r"rejected submit: TooFewVotes\(votes=2, quorum=3\)"):
        consortium.ledger.submit_records([consortium.certify_next_record(vote_count=2)])
    with pytest.raises(ChainError, match=r"UnexpectedRound\(round=1, expected=0\)"):
        consortium.ledger.submit_records([consortium.certify_next_record()])
    with pytest.raises(ChainError, match=r"rejected silencedIn: NotSilenced\(worker='w1.1'\)$"):
        consortium.ledger.call_function("silencedIn", "w1.1")
    consortium.ledger.submit_records([])
    assert (consortium.chain.get_block().number, consortium.ledger.rounds()) == (height, 0)


def test_founders_and_records_are_batched_within_the_gas_limit(create_chain):
    founders = [create_admission(f"w1.{number}") for number in range(70)]
    consortium = Consortium(founders=founders, chain=create_chain())
    assert consortium.chain.get_block().number > 2
    assert consortium.ledger.get_founders() == founders
    assert max(get_gas_per_block(consortium.chain, 2)) < MAX_BATCH_GAS

    from_block = consortium.chain.get_block().number + 1
    records = [consortium.certify_next_record(b"\xff" * 20_000, view=view) for view in range(9)]
    for index in range(3):
        admitted = [create_admission(f"w2.{index}.{number}", 2) for number in range(15)]
        silenced = [admission.worker for admission in admitted]
        records.append(consortium.certify_next_record(admitted=admitted, silenced=silenced))
    consortium.ledger.submit_records(records)
    gas_per_block = get_gas_per_block(consortium.chain, from_block)
    assert 2 < len(gas_per_block) < len(records)
    assert max(gas_per_block) < MAX_BATCH_GAS

    consortium.ledger.submit_records(records[-1:])  # records no round, so its gas is not counted
    assert consortium.ledger.get_gas_used() == sum(gas_per_block)
    assert consortium.ledger.get_record_digests() == [keccak(certified.record) for certified in records]


@pytest.mark.parametrize(
    ("worker", "body"), [("w", b"\xff" * 150_000), ("w" * 8000, b"")], ids=["large body", "long id"]
)
def test_record_above_the_gas_limit_forms_its_own_batch(consortium, worker, body):
    large = consortium.certify_next_record(body, admitted=[create_admission(worker)], silenced=[worker])
    consortium.ledger.submit_records([large, consortium.certify_next_record()])
    assert consortium.ledger.round(0).body == body
    assert consortium.ledger.get_silenced_workers() == {worker: 0}
    assert [gas > MAX_BATCH_GAS for gas in get_gas_per_block(consortium.chain, 3)] == [True, False]


def test_registrations_are_batched_and_readable(consortium):
    account = consortium.chain.account
    registrations = [
        Registration(index % 4 + 1, bytes([index + 1]) * 1024, b"proof", account) for index in range(80)
    ]
    consortium.ledger.submit_registrations(registrations)
    assert consortium.ledger.get_registrations() == registrations
    gas_per_block = get_gas_per_block(consortium.chain, 3)
    assert len(gas_per_block) == 2
    assert max(gas_per_block) < MAX_BATCH_GAS
    with pytest.raises(ChainError, match="cannot be sent from"):
        consortium.ledger.submit_registrations([registrations[0]._replace(account=bytes(20))])


@on_every_backend
def test_each_new_registration_is_returned_once(consortium):
    ledger, account, cursor = consortium.ledger, consortium.chain.account, 0
    for count in (0, 2, 0, 1):
        expected = [Registration(1, bytes([count, index]), b"", account) for index in range(count)]
        ledger.submit_registrations(expected)
        registrations, cursor = ledger.get_new_registrations(cursor)
        assert registrations == expected
    assert LedgerClient(consortium.chain, ledger.address).get_new_registrations(cursor) == ([], cursor)


def test_find_admission_returns_only_an_admission_that_took_effect(consortium):
    ledger, admission = consortium.ledger, create_admission("w3.1", 3)
    assert ledger.find_admission(FOUNDERS[2].key) == FOUNDERS[2]
    assert ledger.find_admission(admission.key) is None
    duplicate_id, duplicate_key = admission._replace(worker="w1.1"), admission._replace(worker="w3.2")
    ledger.submit_records([consortium.certify_next_record(admitted=[duplicate_id])])
    assert ledger.find_admission(admission.key) is None
    ledger.submit_records([consortium.certify_next_record(admitted=[admission, duplicate_key])])
    assert ledger.find_admission(FOUNDERS[0].key) == FOUNDERS[0]
    assert ledger.find_admission(admission.key) == admission


@on_every_backend
def test_reader_finds_and_verifies_the_deployment(consortium):
    chain, address = consortium.chain, consortium.ledger.address
    assert consortium.ledger.block == LedgerClient(chain, address).block == 1
    results = [LedgerClient(chain, address, block).is_genuine() for block in (None, 0, 1, 2)]
    assert results == [True, True, True, False]  # A scan from block 2 would miss events.
    assert not LedgerClient(chain, b"\x11" * 20).is_genuine()


def test_error_for_an_address_without_a_ledger_states_the_cause(consortium):
    with pytest.raises(ChainError, match="is this a Ledger"):
        LedgerClient(consortium.chain, b"\x11" * 20).get_head()


def test_round_is_readable_with_only_web3_and_the_abi(tmp_path):
    consortium = Consortium(tmp_path)
    records = [consortium.certify_next_record(), consortium.certify_next_record(BODY, silenced=["w1.1"])]
    consortium.ledger.submit_records(records)
    consortium.chain.close()

    chain = EmbeddedChain.reopen(tmp_path)
    ledger = chain.web3.eth.contract(chain.web3.to_checksum_address(chain.contract), abi=ABI)
    (event,) = ledger.events.RoundRecorded.get_logs(from_block=0, argument_filters={"round": 1})
    assert ledger.functions.readBody(event.args.body).call() == BODY_FIELDS
    assert event.args.digest == ledger.functions.head().call() == consortium.head
    assert ledger.functions.isSilenced("w1.1").call()
    assert ledger.functions.silencedIn("w1.1").call() == 1
    assert ledger.functions.rounds().call(block_identifier=2) == 0
    assert chain.web3.eth.get_transaction_receipt(event.transactionHash).status == 1
    assert chain.web3.eth.chain_id == chain.chain_id


def test_documented_example_prints_a_round(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/contracts.md").read_text(encoding="utf-8")
    consortium = Consortium(tmp_path / "runs/paper/ledger")
    bodies = [BODY if round_number == 5 else b"" for round_number in range(7)]
    consortium.ledger.submit_records([consortium.certify_next_record(body) for body in bodies])
    consortium.chain.close()
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    assert "".join(capsys.readouterr().out.split()) == "[[0.5][-3.]][1.]['w1.1']"
