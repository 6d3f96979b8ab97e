from concurrent.futures import ThreadPoolExecutor

import pytest
from anvil_node import Anvil
from eth_utils import keccak

from chain.builds import CURRENT_FORMAT, get_build
from chain.client import LedgerClient
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain, http_connection
from chain.types import ChainError, Registration, RpcTimeoutError
from tests.chain.consortium import Consortium, create_admission
from tests.chain.proxy import HttpStatus, create_failing_handler, create_rpc_error


def deploy_consortium(anvil):
    return Consortium(chain=RpcChain(anvil.url, TEST_KEYS[0]))


def get_requested_ranges(proxy):
    pages = [page for (page,) in proxy.get_requests("eth_getLogs")]
    return [(int(page["fromBlock"], 16), int(page["toBlock"], 16)) for page in pages]


def record_rounds_between_empty_blocks(anvil, consortium):
    for _ in range(6):
        records = [consortium.certify_next_record(b"x" * 1000), consortium.certify_next_record()]
        consortium.ledger.submit_records(records)
        anvil.send_request("anvil_mine", 5)
    return list(consortium.ledger.iterate_rounds())


@pytest.mark.parametrize(
    "failure", [create_rpc_error("range too wide"), HttpStatus(413), HttpStatus(504)], ids=str
)
@pytest.mark.parametrize("range_limit", [1, 7])
def test_logs_are_paged_within_the_range_limit_of_the_node(anvil, proxy, range_limit, failure):
    def get_limited_logs(page):
        if int(page["toBlock"], 16) - int(page["fromBlock"], 16) >= range_limit:
            raise failure
        return anvil.send_request("eth_getLogs", page)

    consortium = deploy_consortium(anvil)
    events = record_rounds_between_empty_blocks(anvil, consortium)
    proxy.handlers["eth_getLogs"] = get_limited_logs
    assert list(LedgerClient(RpcChain(proxy.url), consortium.ledger.address).iterate_rounds()) == events
    assert len(events) == 12
    assert 0 < sum(last - first >= range_limit for first, last in get_requested_ranges(proxy)) < 12


def test_log_request_is_split_if_the_response_is_too_large(anvil, monkeypatch):
    consortium = deploy_consortium(anvil)
    events = record_rounds_between_empty_blocks(anvil, consortium)
    monkeypatch.setattr(http_connection, "MAX_RESPONSE_SIZE", 8000)
    assert list(consortium.ledger.iterate_rounds()) == events
    monkeypatch.setattr(http_connection, "MAX_RESPONSE_SIZE", 2000)
    with pytest.raises(ChainError, match="rejected eth_getLogs: the response exceeds 2000 bytes"):
        list(consortium.ledger.iterate_rounds())


def test_omitted_round_is_detected(anvil, proxy):
    consortium = deploy_consortium(anvil)
    record_rounds_between_empty_blocks(anvil, consortium)
    proxy.handlers["eth_getLogs"] = lambda page: anvil.send_request("eth_getLogs", page)[1:]
    reader = LedgerClient(RpcChain(proxy.url), consortium.ledger.address)
    for read_rounds in (reader.get_record_digests, lambda: list(reader.iterate_rounds())):
        with pytest.raises(ChainError, match="no log of round 0, although 12 rounds"):
            read_rounds()


@pytest.mark.parametrize("is_pruned", [False, True])
def test_recent_deployment_is_found_without_reading_old_blocks(anvil, proxy, is_pruned):
    def get_code(address, block_tag):
        if is_pruned and block_tag != "latest":
            raise create_rpc_error("missing trie node")
        return anvil.send_request("eth_getCode", address, block_tag)

    anvil.send_request("anvil_mine", 500)
    consortium = deploy_consortium(anvil)
    events = record_rounds_between_empty_blocks(anvil, consortium)
    proxy.handlers["eth_getCode"] = get_code
    reader = LedgerClient(RpcChain(proxy.url), consortium.ledger.address)
    assert (reader.block, reader.is_genuine(), list(reader.iterate_rounds())) == (501, True, events)
    assert min(get_requested_ranges(proxy))[0] > 100
    assert len(proxy.requests) < 50


def test_contract_is_readable_if_the_node_cannot_serve_its_deployment(anvil, proxy):
    address = deploy_consortium(anvil).ledger.address
    proxy.handlers["eth_getBlockByNumber"] = create_failing_handler(create_rpc_error("pruned history"))
    reader = LedgerClient(RpcChain(proxy.url), address)
    assert (reader.rounds(), reader.format) == (0, CURRENT_FORMAT)


def test_timeout_does_not_select_a_build(anvil, proxy):
    reader = LedgerClient(RpcChain(proxy.url, patience=0.05), deploy_consortium(anvil).ledger.address)
    proxy.handlers["eth_blockNumber"] = create_failing_handler(HttpStatus(503))
    with pytest.raises(RpcTimeoutError):
        _ = reader.format


def test_poll_without_new_blocks_takes_one_request(anvil, proxy):
    reader = LedgerClient(RpcChain(proxy.url), deploy_consortium(anvil).ledger.address)
    _, cursor = reader.get_new_registrations(0)
    reader.find_admission(bytes(32))
    proxy.requests.clear()
    assert (reader.get_new_registrations(cursor), reader.find_admission(bytes(32))) == (([], cursor), None)
    assert len(proxy.requests) == 2


def test_same_runtime_code_from_another_constructor_is_not_genuine(anvil):
    consortium = deploy_consortium(anvil)
    chain, address = consortium.chain, f"0x{consortium.ledger.address.hex()}"
    code = bytes.fromhex(anvil.send_request("eth_getCode", address, "latest")[2:])
    # Store 7 in slot 0, then return the code that follows these 15 bytes.
    constructor = bytes.fromhex(f"60075f55 61{len(code):04x} 80 600f 5f 39 5f f3 00")
    copy = LedgerClient(chain, *chain.deploy_contract(constructor + code))
    assert anvil.send_request("eth_getCode", f"0x{copy.address.hex()}", "latest") == f"0x{code.hex()}"
    assert not copy.is_genuine()
    assert not LedgerClient(chain, copy.address, consortium.ledger.block).is_genuine()


def test_code_with_a_modified_immutable_is_not_genuine(anvil):
    consortium = deploy_consortium(anvil)
    address = f"0x{consortium.ledger.address.hex()}"
    code = anvil.send_request("eth_getCode", address, "latest")
    assert consortium.ledger.is_genuine()
    anvil.send_request("anvil_setCode", address, code.replace(consortium.parameters.run_id.hex(), "11" * 32))
    assert consortium.ledger.get_deployment_parameters().run_id == b"\x11" * 32
    assert not consortium.ledger.is_genuine()


@pytest.mark.parametrize(
    ("key", "prefix"),
    [(None, ""), (None, "Reverted "), ("data", ""), ("result", "")],
    ids=["geth", "nethermind", "hardhat", "ganache"],
)
def test_revert_data_is_parsed_in_each_node_format(anvil, proxy, key, prefix):
    selector = get_build().codec.compute_signature_hash("EmptyBatch")[:4].hex()
    data = {key: f"0x{selector}"} if key else f"{prefix}0x{selector}"
    proxy.handlers["eth_call"] = create_failing_handler(create_rpc_error("execution reverted", data))
    with pytest.raises(ChainError, match=r"rejected head: EmptyBatch\(\)"):
        LedgerClient(RpcChain(proxy.url), bytes(20)).get_head()


def test_client_follows_a_reorganisation(anvil):
    consortium = deploy_consortium(anvil)
    ledger, admission = consortium.ledger, create_admission("w3.1", 3)
    lost, replacement = (Registration(1, key, b"", consortium.chain.account) for key in (b"lost", b"new"))
    records = [consortium.certify_next_record(admitted=admitted) for admitted in ([], [admission], [])]
    digests = [keccak(certified.record) for certified in records]
    ledger.submit_records(records[:1])
    snapshot = anvil.send_request("evm_snapshot")
    ledger.submit_records(records[1:])
    ledger.submit_registrations([lost])
    registrations, cursor = ledger.get_new_registrations(0)
    assert registrations == [lost]
    assert (ledger.find_admission(admission.key), ledger.get_record_digests()) == (admission, digests)

    anvil.send_request("evm_revert", snapshot)
    assert (ledger.rounds(), ledger.find_admission(admission.key)) == (1, None)
    ledger.submit_registrations([replacement])
    anvil.send_request("anvil_mine", 3)
    ledger.submit_records(records[:2])
    assert ledger.get_new_registrations(cursor)[0] == [replacement]
    assert (ledger.round(1).digest, ledger.find_admission(admission.key)) == (digests[1], admission)
    assert (ledger.get_record_digests(), list(ledger.get_gas_by_transaction())) == (digests[:2], [0, 1])
    with pytest.raises(ChainError, match="round 2 is not on the ledger"):
        ledger.round(2)


def test_client_recovers_after_the_node_is_killed_and_restarted():
    with Anvil(save_interval=None) as anvil, ThreadPoolExecutor(1) as executor:
        consortium = deploy_consortium(anvil)
        ledger, records = consortium.ledger, [consortium.certify_next_record() for _ in range(4)]
        ledger.submit_records(records[:2])
        anvil.save_state()
        expected = list(map(consortium.chain.get_block, range(4))), ledger.get_gas_used()
        ledger.submit_records(records[2:])
        anvil.kill()
        with pytest.raises(ChainError, match=r"did not answer eth_blockNumber.*Connection refused"):
            LedgerClient(RpcChain(anvil.url, patience=0.05), ledger.address, format=CURRENT_FORMAT).rounds()

        round_count = executor.submit(ledger.rounds)
        anvil.start()
        assert round_count.result() == 2
        assert (list(map(consortium.chain.get_block, range(4))), ledger.get_gas_used()) == expected
        ledger.submit_records(records[2:])
        reader = LedgerClient(RpcChain(anvil.url), ledger.address)
        assert (reader.block, reader.is_genuine()) == (1, True)
        digests = [keccak(certified.record) for certified in records]
        assert [event.digest for event in reader.iterate_rounds()] == digests
