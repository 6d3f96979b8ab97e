import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from copy import replace

import pytest
from anvil_node import Anvil

import dcm
from chain.funding import funding_key
from chain.rpc import RpcChain
from dcm.live import aggregator_driver
from dcm.live.consortium_config import ConsortiumConfig
from dcm.live.local_consortium import find_free_endpoints
from dcm.messages.envelope import decode_unverified
from dcm.network.channel import MessageChannel
from dcm.runs.chain_endpoints import open_contract
from dcm.runs.genesis_terms import compute_genesis
from dcm.runs.ledger import Admission, LedgerClient
from dcm.storage.frame_log import FrameWriter
from tests.live.commands import ForkedNodes, build_command, wait_until

AGGREGATORS = ["a1", "a2", "a3", "a4"]
GROUPS_SETTING = "groups=[" + ", ".join(['{model="znn1", workers=1}'] * 4) + "]"


@pytest.fixture
def run_command(dcm_command):
    def get_output(*arguments):
        exit_code, output = dcm_command(*arguments)
        assert exit_code == 0, output
        return output

    return get_output


def test_nodes_with_their_own_keys_finish_after_the_first_submitter_is_killed(anvil, tmp_path, run_command):
    own_keys = {"a2": tmp_path / "a2.key", "w2.1": tmp_path / "w2.1.key"}
    options = [
        f"--public-key=a2={run_command('consortium', 'key', own_keys['a2'])}",
        f"--public-key=w2.1={dcm.make_key(own_keys['w2.1'], 'dsa')}",
        f"--set={GROUPS_SETTING}",
        "--set=rounds=60",
        *(f"--endpoint={name}={endpoint}" for name, endpoint in find_free_endpoints(AGGREGATORS).items()),
    ]
    directory = tmp_path / "consortium"
    run_command("consortium", "init", "paper", "--out", directory, "--pace=0.1", *options)
    generated_keys = {path.stem: path for path in (directory / "keys").iterdir()}
    all_keys = generated_keys | own_keys
    assert len(generated_keys) == 6
    assert {path.stat().st_mode & 0o777 for path in all_keys.values()} == {0o600}
    contract = run_command("deploy", directory, "--rpc", anvil.url).split()[1]
    roster = shutil.copy(directory / "roster.json", tmp_path)
    secrets = [json.loads(path.read_text())["secret"] for path in generated_keys.values()]
    assert not any(secret in (tmp_path / "roster.json").read_text() for secret in secrets)

    with ExitStack() as resources:
        nodes = resources.enter_context(closing(ForkedNodes(DCM_RPC=anvil.url)))
        command = build_command("node", roster, "--until-eof", "--join", 3)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = {**os.environ, "DCM_RPC": anvil.url}
        joining_worker = resources.enter_context(subprocess.Popen(command, env=environment, **pipes))
        client = open_contract(anvil.url, bytes.fromhex(contract[2:]))
        wait_until(lambda: len(client.get_registrations()) == 4 + 1)
        for name, key in all_keys.items():
            nodes.start_process(name, roster, key, *["--out", "run"] * (name == "a2"))
        assert joining_worker.stdout.readline() == "this is w3.2\n"
        with pytest.raises(dcm.InputError, match="already running"):
            dcm.node(roster, generated_keys["a3"], rpc=anvil.url)
        nodes.kill_process("a1")
        assert [nodes.wait_for_exit("a2"), nodes.wait_for_exit("w2.1"), joining_worker.wait(200)] == [0, 0, 0]

    audit = dcm.audit(tmp_path / "run", rpc=anvil.url)
    assert (audit.complete, audit.rounds_on_ledger) == (True, 60)
    tables = dcm.show(tmp_path / "run", round=59)
    assert ("a3", "w3.2", "accepted") in [row[:3] for row in tables[-1].rows]
    record_fields = dict(tables[0].rows)
    assert record_fields["reports"] == "a2, a3, a4"
    assert " ".join(record_fields["solution"].split()) in run_command(
        "show", contract, "--rpc", anvil.url, "--round", 59
    )


def test_a_simulated_run_accepts_a_url_and_stores_no_credentials(anvil, tmp_path, run_command):
    url = anvil.url.replace("//", "//user:hunter2@") + "/?token=hunter2"
    scenario = dcm.load("paper", {"rounds": 70, "ledger": url, "signature": "ed25519"})
    result = dcm.run(scenario, tmp_path / "run")
    result_without_ledger = dcm.run(dcm.load(result.scenario, {"ledger": "none"}))
    assert result.solution.tobytes() == result_without_ledger.solution.tobytes()
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "hunter2" not in repr(result.scenario)

    offline_audit = dcm.audit(tmp_path / "run")
    assert (offline_audit.complete, offline_audit.rounds_on_ledger) == (True, 0)
    assert any("--rpc" in note for note in offline_audit.not_checked)
    assert "70 on the ledger" in run_command("audit", tmp_path / "run", "--rpc", anvil.url)
    with Anvil(save_interval=None) as other_chain:
        other_chain.send_request("anvil_mine", anvil.send_request("eth_blockNumber"))
        assert "no Ledger at" in dcm.audit(tmp_path / "run", rpc=other_chain.url).finding.detail


def test_the_audit_detects_rounds_that_are_missing_from_the_chain(anvil, tmp_path):
    with dcm.deploy(dcm.load("paper", {"rounds": 3, "ledger": anvil.url}), tmp_path / "run") as deployment:
        snapshot = anvil.send_request("evm_snapshot")
        deployment.run()
    anvil.send_request("evm_revert", snapshot)
    anvil.send_request("evm_mine")  # A shorter chain could be that of a node that lags.
    finding = dcm.audit(tmp_path / "run", rpc=anvil.url).finding
    assert (finding.file, finding.round, finding.rule) == ("ledger", 0, "missing")


def test_a_restarted_successor_writes_its_directory_without_the_chain(anvil, tmp_path, monkeypatch):
    scenario = dcm.load("paper", {"groups": [{"model": "znn1", "workers": 1}], "rounds": 4})
    endpoints = find_free_endpoints(["a1", "a1.2", "chain"])
    roster = dcm.init_consortium(scenario, tmp_path / "nodes", endpoints={"a1": endpoints["a1"]}, tick=0.001)
    dcm.deploy_consortium(roster, anvil.url)
    key, successor_key = tmp_path / "nodes/keys/a1.key", tmp_path / "new.key"
    unreachable_url = f"http://{endpoints['chain']}"
    monkeypatch.setattr(aggregator_driver, "STARTUP_TIMEOUT", 0)
    monkeypatch.setattr("dcm.live.chain_access.PROBE_TIMEOUT", 0.1)
    dcm.node(roster, key, rpc=anvil.url, is_ordered_to_stop=lambda: True)
    identity = dcm.make_key(successor_key)
    dcm.approve_replacement(roster, "a1", key=key, public_key=identity, endpoint=endpoints["a1.2"])
    round_counts = []
    with ThreadPoolExecutor() as executor:
        predecessor = executor.submit(dcm.node, roster, key, rpc=anvil.url)
        dcm.node(
            roster,
            successor_key,
            rpc=anvil.url,
            progress=lambda completed, total: round_counts.append(completed),
            is_ordered_to_stop=lambda: 2 in round_counts,
        )
        assert predecessor.result() is None

    with monkeypatch.context() as patch:
        patch.setattr(RpcChain.__init__, "__defaults__", (None, 0.1))  # a timeout of 0.1 s
        patch.setattr("dcm.live.ledger_submitter.LEDGER_TIMEOUT", 0)
        with pytest.raises(dcm.InputError, match="did not answer"):  # a first start needs the chain
            dcm.node(roster, tmp_path / "nodes/keys/w1.1.key", rpc=unreachable_url)
        with pytest.raises(dcm.ChainError, match="run was written"):
            dcm.node(roster, successor_key, rpc=unreachable_url, out=tmp_path / "run")
    dcm.submit(tmp_path / "run", rpc=anvil.url)
    audit = dcm.audit(tmp_path / "run", rpc=anvil.url)
    assert (audit.finding, audit.rounds_on_ledger) == (None, 4)


def test_a_worker_restarts_offline_only_with_its_admission_and_the_verified_roster(
    anvil, tmp_path, monkeypatch
):
    scenario = dcm.load(
        "paper", {"groups": [{"model": "znn1", "workers": 1}], "rounds": 4, "signature": "ed25519"}
    )
    endpoints = find_free_endpoints(["a1", "chain"])
    roster = dcm.init_consortium(scenario, tmp_path / "nodes", endpoints={"a1": endpoints["a1"]}, tick=0.001)
    dcm.deploy_consortium(roster, anvil.url)
    unreachable_url, names = f"http://{endpoints['chain']}", []
    monkeypatch.setattr("dcm.live.chain_access.PROBE_TIMEOUT", 0.05)

    def start_worker(url):
        with monkeypatch.context() as patch:
            if url == unreachable_url:
                patch.setattr(RpcChain.__init__, "__defaults__", (None, 0.05))
                patch.setattr(funding_key, "__defaults__", (None, 0, 0.05))
            options = {"announce": names.append, "is_ordered_to_stop": lambda: True}
            dcm.node(roster, tmp_path / "worker.key", rpc=url, join=1, **options)

    start_worker(anvil.url)
    with pytest.raises(dcm.InputError, match="did not answer"):
        start_worker(unreachable_url)
    with monkeypatch.context() as patch:
        patch.setattr(LedgerClient, "find_admission", lambda _, digest: Admission("w1.2", 1, digest))
        start_worker(anvil.url)
    start_worker(unreachable_url)
    assert names == ["w1.2", "w1.2"]

    # A self-consistent roster with the same run id and another aggregator.
    config = ConsortiumConfig.read(roster)
    genesis_config, scenario, workload = config.load_deployment("roster")
    config.nodes["a1"].key = identity = dcm.make_key(tmp_path / "other.key")
    genesis_config = replace(genesis_config, aggregators=(bytes.fromhex(identity[2:42]),))
    genesis_config = replace(genesis_config, genesis=compute_genesis(genesis_config, workload))
    config.with_deployment(genesis_config, scenario).write(roster)
    with pytest.raises(dcm.InputError, match="did not answer"):
        start_worker(unreachable_url)


@pytest.mark.parametrize("volatile", [False, True])
def test_an_aggregator_syncs_before_each_vote_unless_it_is_volatile(volatile, anvil, tmp_path, monkeypatch):
    scenario = dcm.load("paper", {"groups": [{"model": "znn1", "workers": 1}], "rounds": 2})
    directory = tmp_path / "consortium"
    roster = dcm.init_consortium(scenario, directory, endpoints=find_free_endpoints(["a1"]), tick=0.001)
    dcm.deploy_consortium(roster, anvil.url)
    events, transmit = [], MessageChannel.transmit

    def record_and_transmit(channel, recipients, envelope):
        if recipients == ("a1",):  # a broadcast to the committee, not a retransmission to the peers
            events.append(decode_unverified(envelope).kind.name)
        transmit(channel, recipients, envelope)

    monkeypatch.setattr(aggregator_driver, "STARTUP_TIMEOUT", 0)
    monkeypatch.setattr(FrameWriter, "sync", lambda writer: events.append("sync"))
    monkeypatch.setattr(MessageChannel, "transmit", record_and_transmit)
    dcm.node(roster, directory / "keys" / "a1.key", rpc=anvil.url, volatile=volatile)
    round_events = ["sync", "REPORT", "sync", "PREPARE", "sync", "COMMIT", "sync"]
    assert events == [event for event in 2 * round_events if event != "sync" or not volatile]
