from unittest.mock import Mock

import pytest
from eth_abi import encode
from eth_account import Account
from eth_utils import keccak

from chain.builds import get_build
from chain.client import LedgerClient
from chain.embedded import EmbeddedChain, backend
from chain.embedded.block_file import MAX_DATA_SIZE, BlockReader, BlockWriter, StoredBlock
from chain.types import ChainError
from tests.chain.consortium import Consortium

BYTECODE = get_build().bytecode
CODEC = get_build().codec


def reopen_from_blocks(directory, blocks):
    writer = BlockWriter(directory)
    for block in blocks:
        writer.append_block(block)
    writer.close()
    return EmbeddedChain.reopen(directory)


def forge_block(private_key, nonce, to, data):
    """Return a block with a valid signature by eth_account and an invalid hash."""
    fields = backend._build_transaction_fields(nonce, to, data)
    transaction = {
        "chainId": backend.CHAIN_ID,
        "nonce": nonce,
        "gas": fields["gas"],
        "gasPrice": fields["gas_price"],
        "to": to,
        "data": data,
    }
    signed = Account.sign_transaction(transaction, private_key)
    return StoredBlock(bytes(32), signed.r, signed.s, signed.v, data)


def test_chain_can_be_reopened_while_it_is_written(tmp_path):
    consortium = Consortium(tmp_path / "ledger")
    consortium.ledger.submit_records([consortium.certify_next_record(b"body", silenced=["w1.1"])])
    original, reopened = consortium.chain, EmbeddedChain.reopen(tmp_path / "ledger")
    assert (reopened.account, reopened.contract) == (original.account, consortium.ledger.address)
    assert reopened.torn is False
    assert reopened.web3.eth.get_block("latest") == original.web3.eth.get_block("latest")
    assert LedgerClient(reopened, reopened.contract).round(0) == consortium.ledger.round(0)

    stored_bytes = b"".join(path.read_bytes() for path in (tmp_path / "ledger").iterdir())
    assert original._private_key.to_bytes() not in stored_bytes
    original.close()


def test_blocks_pass_py_evm_validation(ledger_directory):
    chain = EmbeddedChain.reopen(ledger_directory)
    validator = EmbeddedChain(chain.account)._chain
    for block_number in (1, 2, 3):
        validator.import_block(chain._chain.get_canonical_block_by_number(block_number))
    assert validator.get_canonical_head().hash == list(BlockReader(ledger_directory))[-1].hash


def test_stored_chain_is_read_only_and_never_overwritten(ledger_directory):
    chain = EmbeddedChain.reopen(ledger_directory)
    with pytest.raises(ChainError, match="chain is read-only"):
        chain.send_transaction(chain.contract, CODEC.encode_call("head"))
    with pytest.raises(ChainError, match="connection is read-only"):
        chain.web3.eth.send_raw_transaction(b"\x01")
    with pytest.raises(FileExistsError):
        EmbeddedChain.create(ledger_directory)


def test_transaction_that_could_not_be_replayed_is_not_mined():
    with pytest.raises(ChainError, match="not the Ledger build"):
        EmbeddedChain.create(None).deploy_contract(b"\x00")
    chain = Consortium().chain
    with pytest.raises(ChainError, match="only one contract"):
        chain.deploy_contract(BYTECODE)
    with pytest.raises(ChainError, match="not this chain's Ledger"):
        chain.send_transaction(b"\x11" * 20, b"")
    with pytest.raises(ChainError, match="exceeds the limit"):
        chain.send_transaction(chain.contract, bytes(MAX_DATA_SIZE + 1))


@pytest.mark.parametrize(
    ("indices", "invalid_block"), [((1, 2), 1), ((0, 2), 2), ((0, 2, 1), 2), ((0, 1, 2, 2), 4)]
)
def test_dropped_reordered_or_repeated_block_is_rejected(ledger_directory, tmp_path, indices, invalid_block):
    blocks = list(BlockReader(ledger_directory))
    with pytest.raises(ChainError, match=f"block {invalid_block}: "):
        reopen_from_blocks(tmp_path, [blocks[index] for index in indices])


def test_high_s_signature_is_rejected(ledger_directory, tmp_path):
    curve_order = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
    block = next(iter(BlockReader(ledger_directory)))
    modified = block._replace(s=curve_order - block.s, v=4 * backend.CHAIN_ID + 71 - block.v)
    with pytest.raises(ChainError, match=r"block 1: .*malformed"):
        reopen_from_blocks(tmp_path, [modified])


@pytest.mark.parametrize(
    ("creation_code", "message"),
    [
        (bytes.fromhex("5b5f56"), "not a released Ledger build"),
        (BYTECODE, "the transaction reverts"),
        (BYTECODE + bytes(60_000), "not valid"),
        (BYTECODE + encode(["uint256"] * 6, [0, 0, 160, 160, 0, 2**200]), r"Panic\(code=0x41\)"),
    ],
    ids=["infinite loop", "no arguments", "oversize", "huge array length"],
)
def test_forged_deployment_is_rejected(tmp_path, creation_code, message):
    with pytest.raises(ChainError, match=f"block 1: .*{message}"):
        reopen_from_blocks(tmp_path, [forge_block(keccak(1), 0, b"", creation_code)])


@pytest.mark.parametrize(
    ("uses_chain_key", "data", "message"),
    [
        (True, CODEC.encode_call("submit", [], 0, []), r"the transaction reverts: EmptyBatch\(\)"),
        (True, b"\xc1" * 100_000, "the transaction reverts: no reason"),
        (True, CODEC.encode_call("head"), "the stored hash does not match"),
        (False, CODEC.encode_call("head"), "the transaction is not signed by the chain's account"),
    ],
    ids=["reverting", "invalid calldata", "wrong hash", "other sender"],
)
def test_forged_block_is_rejected(tmp_path, uses_chain_key, data, message):
    chain = Consortium(tmp_path / "original", founders=[]).chain
    private_key = chain._private_key.to_bytes() if uses_chain_key else keccak(1)
    forged = forge_block(private_key, 1, chain.contract, data)
    chain.close()
    with pytest.raises(ChainError, match=f"block 2: {message}"):
        reopen_from_blocks(tmp_path / "forged", [*BlockReader(tmp_path / "original"), forged])


def test_chain_above_its_memory_budget_returns_the_same_logs(ledger_directory, monkeypatch):
    chain = EmbeddedChain.reopen(ledger_directory)
    monkeypatch.setattr(backend, "MEMORY_BUDGET", 0)
    spilled = EmbeddedChain.reopen(ledger_directory)
    assert list(spilled.get_logs(chain.contract, [])) == list(chain.get_logs(chain.contract, []))
    resident_entries = spilled._chain.chaindb.db.wrapped_db.kv_store._entries.values()
    assert max(len(entry) for entry in resident_entries) <= 1024


def test_reading_all_rounds_takes_a_linear_number_of_block_reads(monkeypatch):
    consortium = Consortium()
    for _ in range(12):
        consortium.ledger.submit_records([consortium.certify_next_record() for _ in range(3)])
    load_logs = Mock(wraps=consortium.chain._load_logs)
    monkeypatch.setattr(consortium.chain, "_load_logs", load_logs)

    assert [consortium.ledger.round(round_number).round for round_number in range(36)] == list(range(36))
    assert load_logs.call_count == 14 + 36  # one pass to build the index, then one block per round

    get_block = Mock(wraps=consortium.chain._chain.get_block_by_header)
    monkeypatch.setattr(consortium.chain._chain, "get_block_by_header", get_block)
    assert len(consortium.chain.web3.eth.get_logs({"fromBlock": 0})) == 37
    assert 14 <= get_block.call_count <= 3 * 14
