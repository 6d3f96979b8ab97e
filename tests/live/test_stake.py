"""Deposits on anvil: simulated joins, `dcm node --pay-deposit`, `dcm stake`, and the aggregators' monitor."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from web3 import EthereumTesterProvider, Web3

import dcm
from chain import stake
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain
from dcm.consensus.roster import Registration
from dcm.live.consortium_config import ConsortiumConfig
from dcm.live.deposit_monitor import DepositMonitor
from dcm.messages.keys import keccak
from dcm.runs.ledger import LedgerConnection

DEPOSIT, FEE, EXIT_DELAY = 32 * 10**18, 10**15, 600
SETTINGS = {
    "signature": "ed25519",
    "aggregation.screen": "verify",
    "groups": [{"model": "znn1", "workers": 1}] * 4,
    "stake": {"deposit": DEPOSIT, "fee": FEE, "exit_delay": EXIT_DELAY},
}


def get_balance(anvil, address):
    return int(anvil.send_request("eth_getBalance", address, "latest"), 16)


@pytest.fixture
def consortium(anvil, tmp_path, monkeypatch):
    """A deployed roster whose nodes are not running, and connections from two funded accounts."""
    monkeypatch.setenv("DCM_RPC", anvil.url)
    roster = dcm.init_consortium(dcm.load("paper", SETTINGS), tmp_path / "consortium")
    address = dcm.deploy_consortium(roster, anvil.url)
    config, _, workload = ConsortiumConfig.read(roster).load_deployment("roster")
    first_round = config.create_first_round(workload)
    ledgers = [LedgerConnection.attach(config, RpcChain(anvil.url, key)) for key in TEST_KEYS[1:3]]
    with closing(ledgers[0]), closing(ledgers[1]):
        yield SimpleNamespace(
            roster=roster, address=address, config=config, first_round=first_round, ledgers=ledgers
        )


def test_simulated_liar_loses_its_deposit_and_the_others_are_refunded(anvil, tmp_path):
    overrides = {
        "ledger": anvil.url,
        "rounds": 30,
        "groups": [{"model": "znn1", "workers": 1, "spare_seats": seats} for seats in (2, 0, 0, 0)],
        "joins": [{"group": 1, "round": 1, "workers": 2}, {"group": 2, "round": 1}],
        "attacks": [{"kind": "bias", "nodes": ["w1.2"]}],
    }
    summary = dcm.run(dcm.load("paper", SETTINGS | overrides), tmp_path / "run").summary
    terms = dcm.show_stake(summary["contract"], rpc=anvil.url)
    assert terms[:3] == (DEPOSIT, FEE, EXIT_DELAY)
    outcomes = [(deposit.worker, deposit.status) for deposit in terms.deposits]
    assert outcomes == [("w1.2", "burned"), ("w1.3", "withdrawn"), (None, "withdrawn")]
    assert get_balance(anvil, summary["contract"]) == DEPOSIT + FEE
    assert dcm.audit(tmp_path / "run", rpc=anvil.url).sound
    with pytest.raises(dcm.InputError, match="burned"):
        dcm.withdraw_deposit(summary["contract"], terms.deposits[0].key, rpc=anvil.url)


def test_deposit_on_a_web3_object_is_recovered_through_it():
    web3 = Web3(EthereumTesterProvider())
    with dcm.deploy(dcm.load("paper", SETTINGS), web3=web3) as deployment:
        deployment.register_new_workers([1])
        address = deployment.contract.address
        (deposit,) = dcm.show_stake(address, web3=web3).deposits
        assert (deposit.status, web3.eth.get_balance(address)) == ("active", DEPOSIT)
        exiting_deposit = dcm.request_exit(address, deposit.key, web3=web3)
        web3.provider.ethereum_tester.time_travel(int(exiting_deposit.unlock_time.timestamp()) + 1)
        assert dcm.withdraw_deposit(address, deposit.key, web3=web3) == DEPOSIT
    assert web3.eth.get_balance(address) == 0


def test_deposit_of_an_interrupted_simulation_is_recovered_by_the_logged_command(anvil, caplog, dcm_command):
    with dcm.deploy(dcm.load("paper", SETTINGS | {"ledger": anvil.url})) as deployment:
        deployment.register_new_workers([1])
    arguments = caplog.messages[-1].partition("with the arguments ")[2].split()
    anvil.send_request("evm_increaseTime", EXIT_DELAY)
    assert dcm_command("stake", "withdraw", *arguments, "--rpc", anvil.url) == (0, f"refunded {DEPOSIT} wei")
    assert get_balance(anvil, arguments[0]) == 0


def test_worker_pays_only_on_request_and_once_and_withdraws_after_its_exit(
    consortium, anvil, dcm_command, tmp_path
):
    roster = consortium.roster

    def join_group(group, **options):
        key_path = tmp_path / "worker.key"
        dcm.node(roster, key_path, rpc=anvil.url, join=group, is_ordered_to_stop=lambda: True, **options)

    def check_command(command, expected_code, expected_text):
        code, output = dcm_command("stake", command, roster)
        assert (code, expected_text in output) == (expected_code, True), output

    code, output = dcm_command("node", roster, "--join", 1)
    assert (code, f"a deposit of {DEPOSIT} wei" in output, "--pay-deposit" in output) == (2, True, True)
    check_command("exit", 2, "has no deposit")
    join_group(1, pay_deposit=True)
    join_group(2, pay_deposit=True)
    join_group(2)
    assert get_balance(anvil, consortium.address) == DEPOSIT
    check_command("show", 0, f"- active {DEPOSIT}")
    check_command("withdraw", 2, "run dcm stake exit")

    check_command("exit", 0, f"refund {DEPOSIT} wei")
    check_command("exit", 0, f"refund {DEPOSIT} wei")
    check_command("withdraw", 2, "locked until 20")
    with pytest.raises(dcm.InputError, match="has left the run"):
        join_group(1, pay_deposit=True)
    anvil.send_request("evm_increaseTime", EXIT_DELAY)
    check_command("withdraw", 0, f"refunded {DEPOSIT} wei")
    check_command("withdraw", 2, "already withdrawn")
    assert get_balance(anvil, consortium.address) == 0


def test_monitor_backs_a_key_only_while_an_account_that_it_named_has_an_active_deposit(consortium):
    config, first_round, (own_ledger, other_ledger) = (
        consortium.config,
        consortium.first_round,
        consortium.ledgers,
    )
    terms, clock = config.stake_terms, SimpleNamespace(time=1000.0)
    monitor = DepositMonitor(own_ledger.client, first_round, 1, terms, lambda: clock.time)
    keys = [first_round.scheme.generate_key() for _ in range(3)]
    copied_key, shared_key, unpaid_key = keys

    def create_registration(key, ledger):
        return Registration.create(config.domain, key, 1, ledger.chain.account)

    def poll_backing():
        newly_backed = [registration.public_key for registration in monitor.poll_deposits()]
        return newly_backed, [monitor.is_backed(key.public.data) for key in keys]

    def request_exit(key, ledger):
        stake.request_exit(ledger.client, keccak(key.public.data))

    paid = [create_registration(key, own_ledger) for key in (copied_key, shared_key)]
    second_account = create_registration(shared_key, other_ledger)
    copy = Registration(1, copied_key.public.data, other_ledger.chain.account, paid[0].proof)
    own_ledger.register_workers(paid, terms)
    other_ledger.register_workers([second_account, copy], terms)
    monitor.add_registrations(
        [copy, *paid, second_account, create_registration(unpaid_key, own_ledger), *paid]
    )
    assert monitor.is_backed(config.founders[0].public_key)
    assert not monitor.is_backed(copied_key.public.data)
    paid_keys = [registration.public_key for registration in paid]
    assert poll_backing() == (paid_keys, [True, True, False])

    clock.time += EXIT_DELAY / 2  # without a successful poll
    assert not any(map(monitor.is_backed, paid_keys))
    assert poll_backing() == (paid_keys, [True, True, False])

    request_exit(copied_key, other_ledger)
    request_exit(shared_key, own_ledger)
    assert poll_backing() == ([], [True, True, False])
    request_exit(shared_key, other_ledger)
    assert poll_backing() == ([], [True, False, False])
    request_exit(copied_key, own_ledger)
    assert poll_backing() == ([], [False, False, False])
