"""Chains and contracts that the released format 1 created remain readable, and none can be created."""

import hashlib
from pathlib import Path

import pytest

import dcm
from chain.abi import ABI
from chain.builds import CURRENT_FORMAT, get_build
from chain.client import LedgerClient
from chain.embedded import EmbeddedChain
from chain.embedded.block_file import BlockReader
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain
from chain.types import ChainError, Registration
from dcm.runs.genesis_terms import get_genesis_terms
from dcm.runs.stored_run import StoredRun
from tests.chain.consortium import Consortium

REPOSITORY_ROOT = Path(__file__).parents[2]
LEDGER_DIRECTORY = REPOSITORY_ROOT / "tests/runs/formats/1/znn/ledger"


@pytest.fixture(scope="module")
def ledger():
    chain = EmbeddedChain.reopen(LEDGER_DIRECTORY, format=1)
    return LedgerClient(chain, chain.contract, format=1)


def test_artifact_is_unchanged():
    content = (REPOSITORY_ROOT / "chain/artifacts/1/Ledger.json").read_bytes()
    expected = "9615111ae23c400f3b1446f60c338d1438bb9c04d8f5d8f08bbe21a676898194"
    assert hashlib.sha256(content).hexdigest() == expected


def test_genesis_formula_matches_the_contract(ledger):
    genesis = get_build(1).compute_genesis(ledger.get_deployment_parameters(), ledger.get_founders())
    assert genesis == ledger.get_genesis()


def test_documented_imports_read_a_chain_without_a_format_argument():
    chain = EmbeddedChain.reopen(LEDGER_DIRECTORY)
    client = LedgerClient(chain, chain.contract)
    assert (client.format, client.is_genuine()) == (1, True)
    assert client.round(client.rounds() - 1).digest == client.get_head()

    contract = chain.web3.eth.contract(chain.web3.to_checksum_address(chain.contract), abi=ABI)
    (event,) = contract.events.RoundRecorded.get_logs(from_block=0, argument_filters={"round": 0})
    assert event.args.body == client.round(0).body
    assert contract.functions.readBody(event.args.body).call()[0] > 0


def test_format_argument_accepts_only_that_build(tmp_path):
    with pytest.raises(ChainError, match=f"block 1: .* not the Ledger build of format {CURRENT_FORMAT}"):
        EmbeddedChain.reopen(LEDGER_DIRECTORY, CURRENT_FORMAT)
    old_chain = EmbeddedChain.reopen(LEDGER_DIRECTORY)
    assert not LedgerClient(old_chain, old_chain.contract, format=CURRENT_FORMAT).is_genuine()

    Consortium(tmp_path).chain.close()
    with pytest.raises(ChainError, match=r"block 1: .* not the Ledger build of format 1"):
        EmbeddedChain.reopen(tmp_path, 1)
    new_chain = EmbeddedChain.reopen(tmp_path, CURRENT_FORMAT)
    assert not LedgerClient(new_chain, new_chain.contract, format=1).is_genuine()
    assert LedgerClient(new_chain, new_chain.contract).format == CURRENT_FORMAT


def test_contract_is_identified_over_json_rpc(anvil, ledger):
    creation_code = next(iter(BlockReader(LEDGER_DIRECTORY))).data
    chain = RpcChain(anvil.url, TEST_KEYS[0])
    address, block_number = chain.deploy_contract(creation_code)
    for block in (None, block_number):
        client = LedgerClient(chain, address, block)
        assert (client.format, client.is_genuine(), client.rounds()) == (1, True, 0)
        assert client.get_deployment_parameters() == ledger.get_deployment_parameters()
    assert LedgerClient(chain, address, format=1).is_genuine()
    assert not LedgerClient(chain, address, format=CURRENT_FORMAT).is_genuine()


def test_released_run_on_an_external_chain_is_submitted_audited_and_shown(anvil):
    """The run deployed its contract with the first transaction on an anvil, which this test repeats."""
    run_directory = REPOSITORY_ROOT / "tests/runs/formats/1/external-chain"
    run, build, chain = StoredRun(run_directory), get_build(1), RpcChain(anvil.url, TEST_KEYS[0])
    parameters, founders, _ = get_genesis_terms(run.genesis_config, run.workload)
    arguments = build.codec.encode_arguments("constructor", (*parameters, len(founders)))
    client = LedgerClient(chain, *chain.deploy_contract(build.bytecode + arguments))
    client.submit_registrations(
        [
            Registration(entry.group, entry.public_key, entry.proof, entry.account)
            for entry in run.genesis_config.founders
        ]
    )
    client.admit_founders(founders)

    assert dcm.submit(run_directory, rpc=anvil.url) == 3
    assert len(client.round(1).admitted) == 20  # more than a record of format 2 may admit
    audit = dcm.audit(run_directory, rpc=anvil.url)
    assert (audit.finding, audit.complete, audit.rounds_on_ledger) == (None, True, 3)
    assert ("head", run.summary["head"]) in dcm.show(run.summary["contract"], rpc=anvil.url)[0].rows


def test_build_cannot_be_deployed(ledger):
    with pytest.raises(ChainError, match="format 1 cannot be deployed"):
        get_build(1).encode_deployment(ledger.get_deployment_parameters(), 0)
    with pytest.raises(ChainError, match=f"not the Ledger build of format {CURRENT_FORMAT}"):
        EmbeddedChain.create(None).deploy_contract(next(iter(BlockReader(LEDGER_DIRECTORY))).data)
