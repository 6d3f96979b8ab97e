"""Whole runs on each back end, through `web3=`, and `dcm submit`."""

import pytest
from eth_account import Account
from hexbytes import HexBytes
from web3 import AsyncWeb3, EthereumTesterProvider, HTTPProvider, Web3
from web3.middleware import SignAndSendRawMiddlewareBuilder

import dcm
from chain.abi import ABI
from chain.builds import get_build
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain
from dcm.live.ledger_submitter import LedgerSubmitter
from dcm.live.local_consortium import find_free_endpoints
from dcm.runs.ledger import LedgerConnection
from tests.chain.npm_nodes import EXTERNAL_BACKENDS
from tests.chain.proxy import Disconnect, HttpStatus, create_failing_handler, create_rpc_error
from tests.chain.runs import (
    connect_web3,
    load_scenario,
    read_round_events,
    read_summary,
    sum_gas,
)


def read_equivocators(web3, address):
    contract = web3.eth.contract(web3.to_checksum_address(address), abi=ABI)
    return [
        event.args.signer.lower() for event in contract.events.EquivocationReported.get_logs(from_block=0)
    ]


def load_faulty_scenario(ledger="embedded"):
    """a3 equivocates, and a2 is replaced."""
    attacks, replacements = [{"kind": "equivocate", "nodes": ["a3"]}], [{"node": "a2", "round": 1}]
    return load_scenario(ledger, rounds=8, attacks=attacks, replacements=replacements)


@pytest.mark.parametrize("create_chain", EXTERNAL_BACKENDS, indirect=True)
def test_run_is_recorded_audited_and_shown_through_web3(create_chain, request, get_node, tmp_path):
    name = request.node.callspec.params["create_chain"]
    web3 = Web3(EthereumTesterProvider() if name == "eth-tester" else HTTPProvider(get_node(name).url))
    summary = dcm.run(load_faulty_scenario(), tmp_path / "run", web3=web3).summary
    address = summary["contract"]
    assert [event.args.round for event in read_round_events(web3, address)] == list(range(8))
    assert summary["gas"] == sum_gas(web3, address)
    assert read_equivocators(web3, address) == [summary["aggregators"][2]]

    audit = dcm.audit(tmp_path / "run", web3=web3)
    assert (audit.finding, audit.rounds_on_ledger) == (None, 8)
    assert "The contract has recorded conflicting votes of a3." in audit.notes
    assert ("head", summary["head"]) in dcm.show(address, web3=web3)[0].rows


def test_successors_and_equivocators_are_named_or_their_missing_logs_reported(anvil, proxy, dcm_command):
    summary = dcm.run(load_faulty_scenario(anvil.url), "run").summary
    successor_row = f"a2.2 {summary['successors']['a2.2']}"
    for arguments in ("audit", "run"), ("show", "run"), ("show", summary["contract"]):
        exit_code, output = dcm_command(*arguments, "--rpc", anvil.url)
        assert (exit_code, successor_row in output) == (0, True), output
    for event, message in ("ReplacementsRecorded", "replacement"), ("EquivocationReported", "equivocation"):
        topic = f"0x{get_build().codec.compute_signature_hash(event).hex()}"
        proxy.handlers["eth_getLogs"] = lambda page, topic=topic: (
            [] if topic in page["topics"] else anvil.send_request("eth_getLogs", page)
        )
        with pytest.raises(dcm.InputError, match=f"no log of .*{message}"):
            dcm.show(summary["contract"], rpc=proxy.url)


def test_conflicting_votes_are_reported_once_on_the_embedded_chain(monkeypatch):
    monkeypatch.setattr("dcm.runs.ledger.BATCH_SIZE", 2)
    with dcm.deploy(load_faulty_scenario()) as deployment:
        summary, contract = deployment.run().summary, deployment.contract
        assert read_equivocators(contract.w3, contract.address) == [summary["aggregators"][2]]
        blocks = [
            contract.w3.eth.get_block(number, True) for number in range(contract.w3.eth.block_number + 1)
        ]
    selector = Web3.keccak(text="reportEquivocation(bool,uint64,uint64,bytes32[2],bytes[2])")[:4]
    inputs = [transaction.data for block in blocks for transaction in block.transactions]
    assert [HexBytes(data)[:4] for data in inputs].count(selector) == 1


def test_watcher_sees_each_batch_on_its_own_eth_tester(monkeypatch):
    monkeypatch.setattr("dcm.runs.ledger.BATCH_SIZE", 2)
    web3, round_counts = Web3(EthereumTesterProvider()), []
    web3.eth.default_account = web3.eth.accounts[3]
    with dcm.deploy(load_scenario(), web3=web3) as deployment:
        functions = deployment.contract.functions
        deployment.run(watch=lambda _: round_counts.append(functions.rounds().call()))
    assert round_counts == [0, 2, 2, 4, 4]
    assert (functions.finished().call(), functions.deployer().call()) == (True, web3.eth.accounts[3])


def test_signing_middleware_pays_and_a_lost_response_executes_once(anvil, proxy):
    def forward_and_disconnect(raw_transaction):
        anvil.send_request("eth_sendRawTransaction", raw_transaction)
        raise Disconnect

    web3, account = Web3(HTTPProvider(proxy.url)), Account.from_key(TEST_KEYS[4])
    web3.middleware_onion.inject(SignAndSendRawMiddlewareBuilder.build(account), layer=0)
    web3.eth.default_account = account.address
    proxy.handle_once("eth_sendRawTransaction", forward_and_disconnect)
    assert dcm.run(load_scenario(), web3=web3).summary["status"] == "complete"
    assert web3.eth.get_transaction_count(account.address) == 4  # deploy, register, found, submit


def test_provider_without_accounts_uses_the_funding_key(proxy):
    proxy.handlers["eth_accounts"] = create_failing_handler(create_rpc_error("method not supported"))
    with dcm.deploy(load_scenario(), web3=Web3(HTTPProvider(proxy.url))) as deployment:
        assert deployment.contract.functions.deployer().call() == Account.from_key(TEST_KEYS[0]).address


def test_error_of_a_provider_discloses_no_credential(proxy):
    proxy.handlers["eth_blockNumber"] = create_failing_handler(HttpStatus(401))
    with pytest.raises(dcm.InputError, match="HTTP 401") as error_info:
        dcm.show("0x" + "11" * 20, web3=Web3(HTTPProvider(f"{proxy.url}/v3/secret-token")))
    assert "secret-token" not in str(error_info.value)


def test_invalid_web3_argument_is_rejected(tmp_path):
    for web3, message in ("http://127.0.0.1:1", "not a string"), (AsyncWeb3(), "not AsyncWeb3"):
        with pytest.raises(dcm.InputError, match=message):
            dcm.run(load_scenario(), tmp_path / "run", web3=web3)
    with pytest.raises(dcm.InputError, match="needs the argument web3"):
        dcm.run(load_scenario("web3"), tmp_path / "run")
    with pytest.raises(dcm.InputError, match="not both"):
        dcm.audit(tmp_path, rpc="http://127.0.0.1:1", web3=Web3(EthereumTesterProvider()))
    assert not (tmp_path / "run").exists()


def test_refused_run_is_sealed_and_submitted_later(anvil, proxy, tmp_path):
    with dcm.deploy(load_faulty_scenario(proxy.url), tmp_path / "run") as deployment:
        refusal = create_rpc_error("Sender account not authorized")
        proxy.handlers["eth_sendRawTransaction"] = create_failing_handler(refusal)
        with pytest.raises(dcm.ChainError, match=r"not authorized.*dcm submit"):
            deployment.run()
    assert dcm.audit(tmp_path / "run").complete
    assert dcm.audit(tmp_path / "run", rpc=anvil.url).finding.rule == "missing"

    web3, summary = connect_web3(anvil), read_summary(tmp_path / "run")
    assert dcm.submit(tmp_path / "run", rpc=anvil.url) == 8
    block_number = web3.eth.block_number
    assert (dcm.submit(tmp_path / "run", rpc=anvil.url), web3.eth.block_number) == (0, block_number)
    assert read_equivocators(web3, summary["contract"]) == [summary["aggregators"][2]]
    assert dcm.audit(tmp_path / "run", rpc=anvil.url).complete


def test_submit_rejects_a_directory_that_it_cannot_send(anvil, tmp_path, dcm_command):
    dcm.run(load_scenario("none"), tmp_path / "none")
    with dcm.deploy(load_scenario(anvil.url), tmp_path / "corrupt"):
        (tmp_path / "corrupt/evidence/rounds.bin").write_bytes(
            (tmp_path / "none/evidence/rounds.bin").read_bytes()
        )
    for arguments, message in [
        (["none"], "pass its URL with --rpc"),
        (["none", "--rpc", anvil.url], "on no external chain"),
        (["corrupt", "--rpc", anvil.url], "cannot submit corrupt: evidence/rounds.bin"),
    ]:
        exit_code, output = dcm_command("submit", *arguments)
        assert (exit_code, message in output) == (2, True), output


def test_live_aggregator_writes_its_directory_if_the_chain_refuses(anvil, proxy, tmp_path, monkeypatch):
    scenario = load_scenario(groups=[{"model": "znn1", "workers": 1}], rounds=2)
    roster = dcm.init_consortium(
        scenario, tmp_path / "nodes", endpoints=find_free_endpoints(["a1"]), tick=0.001
    )
    dcm.deploy_consortium(roster, anvil.url)
    monkeypatch.setattr("dcm.live.aggregator_driver.STARTUP_TIMEOUT", 0)
    monkeypatch.setattr("dcm.live.ledger_submitter.LEDGER_TIMEOUT", 1)
    refusal = create_rpc_error("Upfront cost exceeds account balance")
    proxy.handlers["eth_sendRawTransaction"] = create_failing_handler(refusal)
    for output_directory in (None, tmp_path / "run"):
        with pytest.raises(dcm.ChainError, match="Upfront cost"):
            dcm.node(roster, tmp_path / "nodes/keys/a1.key", rpc=proxy.url, out=output_directory)
    assert dcm.submit(tmp_path / "run", rpc=anvil.url) == 2
    audit = dcm.audit(tmp_path / "run", rpc=anvil.url)
    assert (audit.finding, audit.rounds_on_ledger) == (None, 2)


def test_live_submitters_report_conflicting_votes_in_one_transaction(anvil, proxy, monkeypatch):
    monkeypatch.setattr("dcm.live.ledger_submitter.FAILOVER_DELAY", 10**6)
    with dcm.deploy(load_faulty_scenario(proxy.url)) as deployment:
        proxy.handlers["eth_sendRawTransaction"] = create_failing_handler(create_rpc_error("not authorized"))
        with pytest.raises(dcm.ChainError):
            deployment.run()
        last_round, submitters = deployment.recorder.statistics.next_round, []
        for group in (2, 1):
            ledger = LedgerConnection.attach(deployment.genesis_config, RpcChain(anvil.url, TEST_KEYS[group]))
            ledger.add_faults(last_round.faults, last_round.committee)
            submitters.append(LedgerSubmitter(ledger, group, deployment.recorder.evidence))
        is_settled = []
        for submitter in 2 * submitters:
            submitter._submit_missing_rounds()
            is_settled.append(submitter.is_settled())
    assert is_settled == [False, True, True, True]
    web3, summary = connect_web3(anvil), deployment.summary
    assert read_equivocators(web3, summary["contract"]) == [summary["aggregators"][2]]
    nonces = [web3.eth.get_transaction_count(Account.from_key(key).address) for key in TEST_KEYS[1:3]]
    assert nonces == [3, 0]  # a batch up to the replacement, one after it, and the report
