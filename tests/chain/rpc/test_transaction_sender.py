from concurrent.futures import ThreadPoolExecutor

import pytest
import rlp
from eth_utils import keccak

from chain.client import LedgerClient
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain, transaction_sender
from chain.types import ChainError, Registration
from tests.chain.consortium import Consortium, create_admission
from tests.chain.proxy import Disconnect, create_failing_handler, create_rpc_error

SEND_METHOD = "eth_sendRawTransaction"


@pytest.fixture(autouse=True)
def short_resend_interval(monkeypatch):
    monkeypatch.setattr(transaction_sender, "INITIAL_RESEND_INTERVAL", 0.1)


@pytest.fixture
def consortium(proxy):
    consortium = Consortium(chain=RpcChain(proxy.url, TEST_KEYS[0]))
    proxy.requests.clear()
    return consortium


def create_registration(chain, public_key=b"key"):
    return Registration(1, public_key, b"", chain.account)


def count_mined_transactions(anvil, chain):
    return int(anvil.send_request("eth_getTransactionCount", f"0x{chain.account.hex()}", "latest"), 16)


def get_sent_nonces_and_prices(proxy):
    transactions = [rlp.decode(bytes.fromhex(raw[2:])) for (raw,) in proxy.get_requests(SEND_METHOD)]
    return [(int.from_bytes(nonce), int.from_bytes(gas_price)) for nonce, gas_price, *_ in transactions]


def compute_transaction_hash(raw_transaction):
    """As a handler of SEND_METHOD, this acknowledges the transaction and drops it."""
    return "0x" + keccak(hexstr=raw_transaction).hex()


def test_deployment_whose_response_is_lost_executes_once(anvil, proxy, consortium):
    def forward_and_disconnect(raw_transaction):
        anvil.send_request(SEND_METHOD, raw_transaction)
        raise Disconnect

    proxy.handle_once(SEND_METHOD, forward_and_disconnect)
    ledger = LedgerClient.deploy(consortium.chain, consortium.parameters, 0)
    assert len(proxy.get_requests(SEND_METHOD)) > 1
    assert count_mined_transactions(anvil, consortium.chain) == 3
    assert ledger.get_deployment_parameters() == consortium.parameters


def test_delayed_receipt_causes_no_second_transaction(anvil, proxy, consortium):
    def get_receipt_after_resend(transaction_hash):
        if len(proxy.get_requests(SEND_METHOD)) > 1:
            return anvil.send_request("eth_getTransactionReceipt", transaction_hash)
        return None

    proxy.handlers["eth_getTransactionReceipt"] = get_receipt_after_resend
    consortium.ledger.submit_registrations([create_registration(consortium.chain)])
    assert {nonce for nonce, _ in get_sent_nonces_and_prices(proxy)} == {2}
    assert len(consortium.ledger.get_registrations()) == 1


def test_dropped_transaction_is_resent_at_a_higher_price(proxy, consortium):
    proxy.handle_once(SEND_METHOD, compute_transaction_hash)
    consortium.ledger.submit_registrations([create_registration(consortium.chain)])
    (first_nonce, first_price), (second_nonce, second_price), *_ = get_sent_nonces_and_prices(proxy)
    assert first_nonce == second_nonce
    assert 1.1 * first_price < second_price < 1.2 * first_price
    assert len(consortium.ledger.get_registrations()) == 1


def test_price_increases_do_not_compound_across_transactions(proxy, consortium):
    for _ in range(4):
        proxy.handle_once(SEND_METHOD, compute_transaction_hash)
        consortium.ledger.submit_registrations([create_registration(consortium.chain)])
    initial_price_by_nonce = dict(reversed(get_sent_nonces_and_prices(proxy)))
    assert initial_price_by_nonce[5] < 1.2 * initial_price_by_nonce[2]


def test_pending_transaction_is_replaced(anvil, proxy, consortium):
    def mine_after_second_send(raw_transaction):
        result = anvil.send_request(SEND_METHOD, raw_transaction)
        if len(proxy.get_requests(SEND_METHOD)) == 2:
            anvil.send_request("evm_mine")
        return result

    anvil.send_request("evm_setAutomine", False)
    proxy.handlers[SEND_METHOD] = mine_after_second_send
    consortium.ledger.submit_registrations([create_registration(consortium.chain)])
    mined_hashes = anvil.send_request("eth_getBlockByNumber", "latest", False)["transactions"]
    assert mined_hashes == [compute_transaction_hash(proxy.get_requests(SEND_METHOD)[1][0])]


def test_transaction_that_is_never_mined_times_out(anvil, consortium):
    anvil.send_request("evm_setAutomine", False)
    with pytest.raises(ChainError, match=r"nonce 2 .* not confirmed in 0.3 s, and may still be mined"):
        LedgerClient.deploy(RpcChain(anvil.url, TEST_KEYS[0], patience=0.3), consortium.parameters, 0)


def test_new_nonce_is_chosen_if_another_process_used_the_first(anvil, proxy, consortium):
    registration, other_registration = (create_registration(consortium.chain, key) for key in (b"a", b"b"))
    other_client = LedgerClient(RpcChain(anvil.url, TEST_KEYS[0]), consortium.ledger.address)

    def use_nonce_first(raw_transaction):
        other_client.submit_registrations([other_registration])
        return anvil.send_request(SEND_METHOD, raw_transaction)

    proxy.handle_once(SEND_METHOD, use_nonce_first)
    consortium.ledger.submit_registrations([registration])
    assert consortium.ledger.get_registrations() == [other_registration, registration]


def test_senders_that_share_an_account_execute_each_transaction_once(anvil, consortium):
    def submit_four_registrations(_):
        chain = RpcChain(anvil.url, TEST_KEYS[0])
        for _ in range(4):
            LedgerClient(chain, consortium.ledger.address).submit_registrations([create_registration(chain)])

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(submit_four_registrations, range(4)))
    assert len(consortium.ledger.get_registrations()) == 16


def test_nonce_gap_after_a_reorganisation_is_filled(anvil, proxy, consortium):
    chain, ledger = consortium.chain, consortium.ledger
    snapshot = anvil.send_request("evm_snapshot")
    for _ in range(3):
        ledger.submit_registrations([create_registration(chain, b"lost")])

    def revert_and_forward(raw_transaction):
        anvil.send_request("evm_revert", snapshot)
        return anvil.send_request(SEND_METHOD, raw_transaction)

    proxy.handle_once(SEND_METHOD, revert_and_forward)
    ledger.submit_registrations([create_registration(chain)])
    assert ledger.get_registrations() == [create_registration(chain)]
    assert count_mined_transactions(anvil, chain) == 6


def test_mined_transaction_that_reverts_reports_the_reason(anvil, proxy, consortium):
    other_client = LedgerClient(RpcChain(anvil.url, TEST_KEYS[1]), consortium.ledger.address)

    def finish_run_first(raw_transaction):
        other_client.submit_records([consortium.certify_next_record(is_final=True)])
        return anvil.send_request(SEND_METHOD, raw_transaction)

    proxy.handle_once(SEND_METHOD, finish_run_first)
    with pytest.raises(ChainError, match=r"rejected register: RunFinished\(finalRound=0\)"):
        consortium.ledger.submit_registrations([create_registration(consortium.chain)])
    assert count_mined_transactions(anvil, consortium.chain) == 3


def test_front_run_rounds_are_recorded_once(anvil, proxy, consortium):
    records = [consortium.certify_next_record() for _ in range(4)]
    other_client = LedgerClient(RpcChain(anvil.url, TEST_KEYS[1]), consortium.ledger.address)

    def front_run_batch(raw_transaction):
        other_client.submit_records(records[:3])
        return anvil.send_request(SEND_METHOD, raw_transaction)

    proxy.handle_once(SEND_METHOD, front_run_batch)
    consortium.ledger.submit_records(records)
    other_client.submit_records(records[:2])
    assert [event.round for event in other_client.iterate_rounds()] == [0, 1, 2, 3]


def test_out_of_gas_transaction_is_retried_up_to_a_limit(anvil, proxy, consortium):
    chain, ledger = consortium.chain, consortium.ledger
    admitted = [create_admission(f"w3.{number}", 3) for number in range(10)]
    record = consortium.certify_next_record(admitted=admitted)
    proxy.handlers["eth_estimateGas"] = lambda *_: hex(100_000)
    with pytest.raises(ChainError, match="failed 3 times"):
        ledger.submit_records([record])
    proxy.handle_once("eth_estimateGas", lambda *_: hex(100_000))
    ledger.submit_records([record])
    assert (ledger.rounds(), count_mined_transactions(anvil, chain)) == (1, 2 + 3 + 2)


def test_error_for_insufficient_funds_names_the_account(anvil, consortium):
    chain = RpcChain(anvil.url, keccak(b"unfunded"))
    with pytest.raises(ChainError, match=f"0x{chain.account.hex()} cannot send .*(?i:insufficient funds)"):
        LedgerClient.deploy(chain, consortium.parameters, 0)


def test_transaction_is_resent_if_the_pool_is_full(proxy, consortium):
    proxy.handle_once(SEND_METHOD, create_failing_handler(create_rpc_error("txpool is full")))
    consortium.ledger.submit_records([consortium.certify_next_record()])
    assert consortium.ledger.rounds() == 1


def test_nothing_is_sent_without_a_key_or_a_contract(anvil, consortium):
    records = [consortium.certify_next_record()]
    with pytest.raises(ChainError, match="read-only"):
        LedgerClient(RpcChain(anvil.url), consortium.ledger.address).submit_records(records)
    with pytest.raises(ChainError, match="no contract at 0x1111"):
        LedgerClient(consortium.chain, b"\x11" * 20).submit_records(records)
    assert count_mined_transactions(anvil, consortium.chain) == 2


def test_gas_price_never_exceeds_the_maximum(anvil, proxy, consortium, monkeypatch):
    monkeypatch.setenv("DCM_MAX_GWEI", "7.5")
    proxy.handlers["eth_gasPrice"] = lambda: hex(10**15)
    anvil.send_request("evm_setAutomine", False)
    with pytest.raises(ChainError, match=r"may still be mined.*maximum gas price is 7\.5 gwei"):
        LedgerClient.deploy(RpcChain(proxy.url, TEST_KEYS[0], patience=0.5), consortium.parameters, 0)
    assert max(gas_price for _, gas_price in get_sent_nonces_and_prices(proxy)) == 7.5e9


@pytest.mark.parametrize(
    ("max_gwei", "message"),
    [("1e-9", "base fee is"), *((invalid, "positive") for invalid in ("0", "inf", "nan", "x"))],
)
def test_nothing_is_sent_if_the_maximum_price_is_unusable(max_gwei, message, proxy, consortium, monkeypatch):
    monkeypatch.setenv("DCM_MAX_GWEI", max_gwei)
    with pytest.raises(ChainError, match=message):
        LedgerClient.deploy(RpcChain(proxy.url, TEST_KEYS[0]), consortium.parameters, 0)
    assert not get_sent_nonces_and_prices(proxy)
