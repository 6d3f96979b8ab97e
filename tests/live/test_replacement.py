import json
import socket
import threading
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import pytest
import zmq
from eth_account import Account
from fault_injection.chaos import check_ledger

import dcm
from chain.accountability import has_equivocated
from chain.funding import TEST_KEYS
from dcm.consensus.report import GroupReport
from dcm.live.approvals import ApprovalReader
from dcm.live.consortium_config import read_genesis_config
from dcm.live.key_files import read_key
from dcm.live.local_consortium import find_free_endpoints
from dcm.messages.envelope import decode_unverified
from dcm.messages.serialization import decode
from dcm.messages.transport_keys import derive_transport_key
from dcm.network.transport import Peer, Transport
from dcm.runs.chain_endpoints import open_contract
from dcm.runs.evidence import EvidenceLog
from tests.live.commands import ForkedNodes, wait_until
from tests.live.stream_scenario import create_sample, create_scenario
from tests.network.relay import RecordingRelay

AGGREGATORS = ["a1", "a2", "a3", "a4"]
DEPOSIT, FEE = 10**16, 10**14
OVERRIDES = {
    "aggregation.screen": "verify",
    "stake": {"deposit": DEPOSIT, "fee": FEE},
    "joins": [{"group": 1, "round": 0}],  # it only declares the name w1.2
    "attacks": [{"kind": "equivocate", "nodes": ["a3"]}, {"kind": "bias", "nodes": ["w1.2"]}],
}


def use_ipv6_if_available(endpoint):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return endpoint
    return endpoint.replace("127.0.0.1", "[::1]")


def can_connect(name, listener, timeout):
    key_pair = derive_transport_key(read_key(Path(f"consortium/keys/{name}.key")))
    with closing(Transport(name, key_pair, bytes(32), 1)) as transport:
        transport.set_peers({"listener": listener})
        return bool(transport.connect("listener").poll(1000 * timeout, zmq.POLLOUT))


def test_a_live_run_replaces_a_liar_rotates_a_key_and_settles_deposits(
    anvil, tmp_path, monkeypatch, dcm_command
):
    """The run is a stream, so it lasts exactly until the last step has taken effect."""
    endpoints = find_free_endpoints([*AGGREGATORS, "a3.2"])
    endpoints["a3.2"] = use_ipv6_if_available(endpoints["a3.2"])
    endpoints["a2.2"] = endpoints["a2"]
    monkeypatch.setenv("DCM_RPC", anvil.url)
    with ExitStack() as resources:
        nodes = resources.enter_context(closing(ForkedNodes(DCM_KEYSTORE_PASSWORD="")))
        relay = resources.enter_context(closing(RecordingRelay(endpoints["a4"])))
        roster = dcm.init_consortium(
            dcm.load(create_scenario(4), {**OVERRIDES, "ledger": anvil.url}),
            "consortium",
            endpoints={name: endpoints[name] for name in AGGREGATORS} | {"a4": relay.endpoint},
            pace=0.1,
            tick=0.1,
        )
        contract = dcm.deploy_consortium(roster, anvil.url)
        genesis_config = read_genesis_config(roster)
        client = open_contract(anvil.url, genesis_config.domain.contract)
        identities = {name: dcm.make_key(f"consortium/keys/{name}.key") for name in ("a2.2", "a3.2")}
        options = {
            "a4": ["--listen", endpoints["a4"]],
            "a2.2": ["--out", "run"],
            "liar": ["--join", 1, "--pay-deposit", "--keystore=liar.json"],
            "honest": ["--join", 4, "--pay-deposit", "--keystore=honest.json"],
        }
        funding_keys, started_names = {"liar": TEST_KEYS[8].hex(), "honest": TEST_KEYS[9].hex()}, set()
        for name, funding_key in funding_keys.items():
            dcm.make_key(f"consortium/keys/{name}.key", "ed25519")
            Path(f"{name}.json").write_text(json.dumps(Account.encrypt(funding_key, "", "pbkdf2", 1)))

        def start_nodes(*names):
            started_names.update(names)
            for name in names:
                key_path = Path(f"consortium/keys/{name}.key")
                nodes.start_process(name, roster, key_path, "--volatile", *options.get(name, ()))

        def approve_successor(node, operator):
            return dcm.approve_replacement(
                roster,
                node,
                key=f"consortium/keys/{operator}.key",
                public_key=identities[f"{node}.2"],
                endpoint=endpoints[f"{node}.2"],
            )

        start_nodes("a2.2", "a3.2", "liar", "honest")
        wait_until(lambda: len(client.get_registrations()) == 4 + 2)
        start_nodes(*AGGREGATORS, "w1.1", "w2.1", "w3.1", "w4.1")
        results, is_done = [], threading.Event()
        resources.callback(is_done.set)
        arguments = roster, "consortium/keys/s1.key", map(create_sample, count()), results.append
        feed_options = {"volatile": True, "is_ordered_to_stop": is_done.is_set}
        threading.Thread(target=dcm.feed, args=arguments, kwargs=feed_options, daemon=True).start()
        nodes.wait_for_output("liar", "this is w1.2\n")
        nodes.wait_for_output("honest", "this is w4.2\n")
        wait_until(lambda: has_equivocated(client, genesis_config.aggregators[2]))

        cli_options = ["--public-key", identities["a3.2"], "--endpoint", endpoints["a3.2"]]
        cli_options.append("--key=consortium/keys/a1.key")
        assert dcm_command("consortium", "replace", roster, "a3", *cli_options)[0] == 0
        for operator in ("a2", "a4"):
            approve_successor("a3", operator)
        nodes.wait_for_output("a3.2", "this is a3.2\n")
        for operator in ("a1", "a2", "a4"):
            approve_successor("a2", operator)
        nodes.wait_for_output("a2.2", "this is a2.2\n")
        assert approve_successor("a3", "a1") is None

        monkeypatch.setenv("DCM_PRIVATE_KEY", funding_keys["honest"])
        dcm.request_exit(roster, "consortium/keys/honest.key", rpc=anvil.url)
        monkeypatch.delenv("DCM_PRIVATE_KEY")
        restarted_names = ["a1", "a3.2", "w3.1"]  # no quorum is left, so the run waits for them
        for name in restarted_names:
            nodes.kill_process(name)
        a4 = Peer(derive_transport_key(read_key(Path("consortium/keys/a4.key"))).public, endpoints["a4"])
        assert can_connect("a1", a4, timeout=60)
        assert not can_connect("a3", a4, timeout=1)
        restart_round = len(results)
        start_nodes(*restarted_names)
        wait_until(lambda: "w1.2" in client.get_silenced_workers())
        wait_until(lambda: len(results) > restart_round + 3 and results[-1].weights.all())
        last_round = next(result.round for result in reversed(results) if result.weights.all())
        is_done.set()
        assert {name: nodes.read_output(name) for name in started_names if nodes.wait_for_exit(name)} == {}

    round_count = len(results) + 1  # with the end marker's
    audit, summary = dcm.audit("run", rpc=anvil.url), json.loads((tmp_path / "run/summary.json").read_text())
    assert (audit.complete, audit.rounds_on_ledger) == (True, round_count)
    check_ledger(anvil, contract, round_count)
    assert (summary["faulty_aggregators"], summary["silenced"]) == (["a3"], ["w1.2"])
    assert summary["successors"] == {name: identity[:42] for name, identity in identities.items()}
    last_results = [row[:2] for row in dcm.show("run", round=last_round)[-1].rows]
    assert last_results == [("a1", "w1.1"), ("a2.2", "w2.1"), ("a3.2", "w3.1"), ("a4", "w4.1")]

    monkeypatch.setenv("DCM_PRIVATE_KEY", funding_keys["honest"])
    assert dcm.withdraw_deposit(roster, "consortium/keys/honest.key", rpc=anvil.url) == DEPOSIT - FEE
    monkeypatch.setenv("DCM_PRIVATE_KEY", funding_keys["liar"])
    with pytest.raises(dcm.InputError, match="burned"):
        dcm.withdraw_deposit(roster, "consortium/keys/liar.key", rpc=anvil.url)
    assert int(anvil.send_request("eth_getBalance", contract, "latest"), 16) == DEPOSIT + FEE

    # Every envelope contains the run id, and a4 received each of these results alone or in a report.
    with (tmp_path / "run/evidence/rounds.bin").open("r+b") as file:
        raw_reports = EvidenceLog(file).read_decision(last_round).proposal.reports
    reports = [decode(decode_unverified(raw).payload, GroupReport) for raw in raw_reports]
    payloads = [decode_unverified(raw).payload for report in reports for raw in report.results]
    capture = relay.get_capture()
    assert len(capture) > round_count * 1000
    assert [data for data in (genesis_config.domain.run_id[:16], *payloads) if data in capture] == []

    retired_key = "consortium/keys/a3.key"
    assert dcm.node(roster, retired_key, rpc=anvil.url, out="retired") is None
    assert not (tmp_path / "retired").exists()


def test_an_invalid_approval_is_rejected(anvil, tmp_path, caplog, dcm_command):
    scenario = dcm.load("paper", {"groups": [{"model": "znn1", "workers": 1}] * 2, "signature": "ed25519"})
    endpoints = find_free_endpoints(["a1", "a2"])
    roster = dcm.init_consortium(scenario, tmp_path / "consortium", endpoints=endpoints)
    dcm.deploy_consortium(roster, anvil.url)
    key, identity = roster.parent / "keys/a1.key", dcm.make_key(tmp_path / "new.key")
    dcm.node(roster, key, rpc=anvil.url, is_ordered_to_stop=lambda: True)
    arguments = {"node": "a2", "key": key, "public_key": identity, "endpoint": endpoints["a2"]}
    for message, changes in {
        "unknown aggregator '../a2'": {"node": "../a2"},
        "no state of an aggregator": {"state": tmp_path / "other"},
        "no state of an aggregator with the key .*new.key": {"key": tmp_path / "new.key"},
        "no transport key": {"public_key": identity[:42]},
        "key is that of a1": {"public_key": dcm_command("consortium", "key", "--show", key)[1]},
        "not a valid endpoint": {"endpoint": "host"},
        "a1 has the endpoint": {"endpoint": endpoints["a1"]},
    }.items():
        with pytest.raises(dcm.InputError, match=message):
            dcm.approve_replacement(roster, **(arguments | changes))

    path = dcm.approve_replacement(roster, **arguments)
    path.with_name("a1.json").write_text("{")
    path.with_name("a2 copy.json").write_bytes(path.read_bytes())
    [approval] = ApprovalReader(path.parent.parent).get_approvals(0)
    assert (approval.node, f"0x{approval.successor.hex()}") == ("a2", identity[:42])
    assert "a1.json is ignored" in caplog.text
    assert "a2 copy.json is ignored" in caplog.text
