"""What production nodes answer, reproduced by a proxy in front of anvil."""

import json
import random
from contextlib import closing

import pytest
import rlp
from anvil_node import Anvil
from eth_utils import keccak
from web3 import HTTPProvider, Web3

import dcm
from chain.client import LedgerClient
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain
from chain.types import ChainError, Registration
from dcm.live.ledger_submitter import LedgerSubmitter
from dcm.runs.ledger import LedgerConnection
from tests.chain.consortium import Consortium
from tests.chain.proxy import HttpStatus, RpcProxy, create_failing_handler, create_rpc_error, simulate_lag
from tests.chain.runs import (
    ROUND_COUNT,
    connect_web3,
    load_scenario,
    read_round_events,
    read_summary,
    sum_gas,
)

SEND_METHOD = "eth_sendRawTransaction"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("dcm.runs.ledger.MAX_ROUNDS_IN_MEMORY", 2)


@pytest.fixture
def run_directory(anvil, tmp_path):
    """A complete run, whose rounds are in the last three blocks."""
    return dcm.run(load_scenario(anvil.url), tmp_path / "run").path


def get_sent_prices(proxy):
    return [
        int.from_bytes(rlp.decode(bytes.fromhex(raw[2:]))[1]) for (raw,) in proxy.get_requests(SEND_METHOD)
    ]


def audit_as_json(dcm_command, run_directory, url):
    exit_code, output = dcm_command("audit", run_directory, "--rpc", url, "--json")
    return exit_code, json.JSONDecoder().raw_decode(output)[0]


@pytest.mark.parametrize(("seed", "truncates_logs"), [(1, False), (2, True)])
def test_load_balancer_with_a_lagging_node_changes_no_result(
    anvil, proxy, tmp_path, monkeypatch, seed, truncates_logs
):
    monkeypatch.setattr("chain.rpc.connection.MAX_LAG", 15)
    generator = random.Random(seed)
    simulate_lag(proxy, lambda: generator.random() < 0.4, truncates_logs)
    summary = dcm.run(load_scenario(proxy.url), tmp_path / "run").summary
    assert summary["gas"] == sum_gas(connect_web3(anvil), summary["contract"])
    audit = dcm.audit(tmp_path / "run", rpc=proxy.url)
    assert (audit.finding, audit.rounds_on_ledger) == (None, ROUND_COUNT)


def test_one_stale_code_does_not_abort_a_deployment(proxy):
    proxy.handle_once("eth_getCode", lambda *_: "0x")
    assert Consortium(chain=RpcChain(proxy.url, TEST_KEYS[0])).ledger.rounds() == 0


def test_node_that_stays_behind_seals_no_gas(anvil, proxy, tmp_path):
    def get_old_logs(page):
        head = anvil.send_request("eth_blockNumber")
        return [log for log in anvil.send_request("eth_getLogs", page) if log["blockNumber"] != head]

    proxy.handlers["eth_getLogs"] = get_old_logs
    with pytest.raises(dcm.ChainError, match="no log of round 4"):
        dcm.run(load_scenario(proxy.url), tmp_path / "run")
    assert "gas" not in read_summary(tmp_path / "run")
    assert dcm.audit(tmp_path / "run", rpc=anvil.url).complete


def test_registration_that_a_lagging_node_omits_is_fetched_later(anvil, proxy):
    consortium = Consortium(chain=RpcChain(anvil.url, TEST_KEYS[0]))
    chain = RpcChain(proxy.url)
    submitter = LedgerSubmitter(
        LedgerConnection(chain, LedgerClient(chain, consortium.ledger.address)), 1, []
    )
    submitter._fetch_registrations()
    consortium.ledger.submit_registrations([Registration(1, b"key", b"", consortium.chain.account)])
    proxy.handle_once("eth_getLogs", lambda page: [])
    counts = []
    for _ in range(3):
        submitter._fetch_registrations()
        counts.append(len(submitter.registrations))
        submitter.registrations.clear()
    assert counts == [0, 1, 0]


@pytest.mark.parametrize("pruned_code", [None, "0x"])
def test_contract_is_shown_without_old_state(anvil, proxy, run_directory, pruned_code):
    address = read_summary(run_directory)["contract"]
    proxy.handlers["eth_getCode"] = lambda account, tag: (
        anvil.send_request("eth_getCode", account, tag) if tag == "latest" else pruned_code
    )
    assert dcm.show(address, rpc=proxy.url) == dcm.show(address, rpc=anvil.url)


def test_limit_or_outage_of_a_node_is_no_finding(anvil, proxy, run_directory, dcm_command, monkeypatch):
    def get_block_without_history(tag, has_transactions):
        return anvil.send_request("eth_getBlockByNumber", tag, False) if tag == "latest" else None

    def check_error(expected_message):
        exit_code, document = audit_as_json(dcm_command, run_directory, proxy.url)
        assert (exit_code, document["sound"], document["finding"]) == (2, None, None)
        assert expected_message in document["error"]
        proxy.handlers.clear()

    monkeypatch.setattr("chain.rpc.backend.RpcChain.__init__.__defaults__", (None, 0.2))
    for method, handler, message in [
        ("eth_getTransactionReceipt", lambda _: None, "has no receipt"),
        ("eth_getLogs", create_failing_handler(create_rpc_error("logs are disabled")), "logs are disabled"),
        ("eth_getLogs", lambda _: [], "returned no log"),
        ("eth_getBlockByNumber", get_block_without_history, "not available"),
        ("eth_getCode", lambda *_: None, "not available"),
        ("eth_call", create_failing_handler(HttpStatus(503)), "did not answer"),
    ]:
        proxy.handlers[method] = handler
        check_error(message)
    simulate_lag(proxy, lambda: True)
    check_error("does not have block")
    assert audit_as_json(dcm_command, run_directory, proxy.url)[0] == 0


def test_truncated_logs_are_read_again_or_reported(anvil, proxy, run_directory):
    address = read_summary(run_directory)["contract"]
    proxy.handlers["eth_getLogs"] = lambda page: anvil.send_request("eth_getLogs", page)[:4]
    assert dcm.show(address, rpc=proxy.url) == dcm.show(address, rpc=anvil.url)
    assert dcm.audit(run_directory, rpc=proxy.url).complete
    proxy.handlers["eth_getLogs"] = lambda page: anvil.send_request("eth_getLogs", page)[:1]
    with pytest.raises(dcm.InputError, match="no log of round 1, although 5 rounds were recorded"):
        dcm.show(address, rpc=proxy.url)


def test_submit_restores_the_rounds_of_reorganised_blocks(anvil, run_directory, dcm_command, monkeypatch):
    anvil.send_request("anvil_reorg", 2, [])
    exit_code, document = audit_as_json(dcm_command, run_directory, anvil.url)
    assert (exit_code, document["finding"]["rule"], document["finding"]["round"]) == (1, "missing", 2)

    monkeypatch.setattr("dcm.runs.ledger.MAX_ROUNDS_IN_MEMORY", 64)  # One batch takes less gas than two.
    assert dcm_command("submit", run_directory, "--rpc", anvil.url) == (0, "submitted 3 rounds")
    assert dcm.submit(run_directory, rpc=anvil.url) == 0
    web3, summary = connect_web3(anvil), read_summary(run_directory)
    assert [event.args.round for event in read_round_events(web3, summary["contract"])] == [0, 1, 2, 3, 4]
    audit = dcm.audit(run_directory, rpc=anvil.url)
    assert audit.complete
    assert any(f"now gives {sum_gas(web3, summary['contract'])}" in note for note in audit.not_checked)


def test_wrong_gas_in_a_sealed_summary_is_a_finding(anvil, tmp_path, monkeypatch):
    with monkeypatch.context() as patches:
        patches.setattr(LedgerClient, "get_gas_used", lambda *_: 7)
        dcm.run(load_scenario(anvil.url), tmp_path / "run")
    assert "gas is 7" in dcm.audit(tmp_path / "run", rpc=anvil.url).finding.detail


def test_changed_summary_is_a_finding_although_it_names_a_future_block(anvil, run_directory):
    summary = read_summary(run_directory) | {"rounds": ROUND_COUNT + 1, "last_block": 10**6}
    (run_directory / "summary.json").write_text(json.dumps(summary))
    assert "rounds is 6" in dcm.audit(run_directory, rpc=anvil.url).finding.detail


@pytest.mark.parametrize(
    "reason", ["Upfront cost exceeds account balance", "Sender account not authorized to send transactions"]
)
def test_permanent_rejection_is_not_retried(proxy, reason):
    proxy.handlers[SEND_METHOD] = create_failing_handler(create_rpc_error(reason))
    with pytest.raises(ChainError, match=f"cannot send a transaction: .*{reason}"):
        Consortium(chain=RpcChain(proxy.url, TEST_KEYS[0]))
    assert len(proxy.get_requests(SEND_METHOD)) == 1


def test_transaction_above_the_gas_cap_is_not_sent(proxy):
    proxy.handlers["eth_estimateGas"] = lambda *_: hex(2**24 + 1)
    with pytest.raises(ChainError, match="needs 16,777,217 gas, and the chain's limit is 16,777,216"):
        Consortium(chain=RpcChain(proxy.url, TEST_KEYS[0]))
    assert not proxy.get_requests(SEND_METHOD)


def test_empty_account_resends_at_no_cost_on_a_free_chain(monkeypatch):
    monkeypatch.setattr("chain.rpc.transaction_sender.INITIAL_RESEND_INTERVAL", 0.05)
    options = ["--hardfork", "berlin", "--gas-price", "0", "--gas-limit", "4700000"]
    with Anvil(*options, save_interval=None) as anvil, closing(RpcProxy(anvil)) as proxy:
        anvil.send_request("anvil_mine", 2)
        proxy.handle_once(SEND_METHOD, lambda raw: f"0x{keccak(hexstr=raw).hex()}")
        assert Consortium(chain=RpcChain(proxy.url, keccak(b"empty"))).ledger.rounds() == 0
        assert get_sent_prices(proxy) == [0, 0, 0]


def test_transaction_is_not_replaced_within_a_slow_block(anvil, proxy, monkeypatch):
    def mine_at_eighth_poll(*parameters):
        if len(proxy.get_requests("eth_getTransactionCount")) == 8:
            anvil.send_request("evm_mine")
        return anvil.send_request("eth_getTransactionCount", *parameters)

    monkeypatch.setattr("chain.rpc.transaction_sender.INITIAL_RESEND_INTERVAL", 0.01)
    consortium = Consortium(chain=RpcChain(proxy.url, TEST_KEYS[0]))
    anvil.send_request("anvil_mine", 5, 12)
    anvil.send_request("evm_setAutomine", False)
    proxy.requests.clear()
    proxy.handlers["eth_getTransactionCount"] = mine_at_eighth_poll
    consortium.ledger.submit_records([consortium.certify_next_record()])
    assert len(get_sent_prices(proxy)) == consortium.ledger.rounds() == 1


def test_proof_of_authority_blocks_are_readable(anvil, proxy):
    seal = bytes(range(97))
    proxy.handlers["eth_getBlockByNumber"] = lambda *parameters: (
        anvil.send_request("eth_getBlockByNumber", *parameters) | {"extraData": f"0x{seal.hex()}"}
    )
    assert connect_web3(proxy).eth.get_block("latest").proofOfAuthorityData == seal
    assert dcm.run(load_scenario(), web3=Web3(HTTPProvider(proxy.url))).summary["status"] == "complete"
