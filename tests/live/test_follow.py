import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from anvil_node import Anvil
from typer.testing import CliRunner

import dcm
import dcm.cli.follow
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain
from dcm.cli.app import app
from dcm.consensus.stream import StreamEnding
from dcm.messages.record_body import RecordBody
from tests.chain.consortium import Consortium
from tests.chain.runs import load_scenario
from tests.federated.fixtures import SIGNED, generate_sites, run_sites


@pytest.fixture(scope="module")
def anvil():
    with Anvil(save_interval=None) as anvil:
        yield anvil


def create_record(consortium, shape=(1, 1), weight_count=4, is_final=False):
    weights = np.ones(weight_count)
    body = RecordBody(np.full(shape, float(consortium.next_round)), weights, weights, []).encode()[0]
    return consortium.certify_next_record(body, is_final)


def test_the_command_prints_the_rounds_of_a_run(anvil):
    result = dcm.run(load_scenario(anvil.url))
    arguments = ["follow", result.summary["contract"], "--rpc", anvil.url, "--from-round"]
    lines = [json.loads(line) for line in CliRunner().invoke(app, [*arguments, "2"]).stdout.splitlines()]
    assert [line["round"] for line in lines] == [2, 3, 4]
    assert [line["solution"] for line in lines] == result.solution[2:].tolist()
    assert lines[-1]["digest"] == result.summary["head"]
    assert list(dcm.follow_results(result.summary["contract"], rpc=anvil.url, from_round=5)) == []
    with pytest.raises(dcm.InputError, match="from_round is 6, and the run has ended with round 4"):
        list(dcm.follow_results(result.summary["contract"], rpc=anvil.url, from_round=6))


def test_a_complex_solution_has_both_parts(anvil):
    equation = {"P": [["2 + j"]], "Q": ["exp(j*t)"]}
    result = dcm.run(
        {"kind": "znn", "rounds": 2, "signature": "ed25519", "ledger": anvil.url, "equation": equation}
    )
    *_, last = dcm.follow_results(result.summary["contract"], rpc=anvil.url)
    line = json.loads(last.to_json())
    assert last.solution == result.solution[-1] == line["solution_re"][0][0] + 1j * line["solution_im"][0][0]


def test_a_federated_run_yields_only_a_reliable_fit(anvil):
    frames, settings = generate_sites(), SIGNED | {"ledger": anvil.url}
    summary = run_sites(frames, settings).summary
    (result,) = dcm.follow_results(summary["contract"], rpc=anvil.url)
    assert result.solution.ravel().tolist() == list(summary["coefficients"].values())
    frames["east"]["x"] *= 1000
    with pytest.raises(dcm.InputError, match="ended without a reliable solution"):
        next(dcm.follow_results(run_sites(frames, settings).summary["contract"], rpc=anvil.url))


@pytest.mark.parametrize(
    ("ending", "exit_code"),
    [(StreamEnding.COMPLETE, 0), (StreamEnding.TIMEOUT, 1), (StreamEnding.EQUIVOCATION, 1)],
)
def test_a_stream_that_was_stopped_is_a_negative_result(anvil, ending, exit_code):
    consortium = Consortium(chain=RpcChain(anvil.url, TEST_KEYS[0]))
    final_body = RecordBody(
        np.zeros((1, 1)), np.zeros(4), np.zeros(4), [], extra_data=ending.encode()
    ).encode()[0]
    consortium.ledger.submit_records(
        [create_record(consortium), consortium.certify_next_record(final_body, True)]
    )
    output = CliRunner().invoke(app, ["follow", f"0x{consortium.ledger.address.hex()}", "--rpc", anvil.url])
    assert (output.exit_code, json.loads(output.stdout)["round"]) == (exit_code, 0)
    assert (ending.describe() in output.stderr) == bool(exit_code)


def test_each_round_is_yielded_once_although_a_reorganisation_moves_it(anvil, monkeypatch):
    monkeypatch.setattr("dcm.live.follow.POLL_INTERVAL", 0.01)
    consortium = Consortium(chain=RpcChain(anvil.url, TEST_KEYS[0]))
    records = [create_record(consortium, is_final=index == 3) for index in range(4)]
    results = dcm.follow_results(f"0x{consortium.ledger.address.hex()}", rpc=anvil.url)
    snapshot = anvil.send_request("evm_snapshot")
    anvil.send_request("anvil_mine", 5)
    consortium.ledger.submit_records(records[:2])
    assert [next(results).round, next(results).round] == [0, 1]
    anvil.send_request("evm_revert", snapshot)
    with ThreadPoolExecutor(1) as executor:
        remaining_results = executor.submit(list, results)
        consortium.ledger.backend = RpcChain(anvil.url, TEST_KEYS[0])
        consortium.ledger.submit_records(records)
        anvil.send_request("anvil_mine", 9)
        assert [result.solution.item() for result in remaining_results.result(60)] == [2, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"shape": (30, 30)}, "too large"), ({"weight_count": 0}, "no weighted solution")],
)
def test_a_run_without_a_solution_on_the_chain_is_refused(anvil, arguments, message):
    consortium = Consortium(chain=RpcChain(anvil.url, TEST_KEYS[0]))
    consortium.ledger.submit_records([create_record(consortium, **arguments)])
    with pytest.raises(dcm.InputError, match=message):
        next(dcm.follow_results(f"0x{consortium.ledger.address.hex()}", rpc=anvil.url))
