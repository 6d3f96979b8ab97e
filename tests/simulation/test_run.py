import csv
import gc
import json
import random
import weakref

import numpy as np
import pytest

import dcm
from chain.abi import ABI
from chain.embedded import EmbeddedChain
from dcm.messages import keys
from tests.support.runs import UNSIGNED, list_colluders, run_signed


def read_csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def open_contract(run_directory):
    """Open the ledger as a third party would: with web3.py and the ABI."""
    chain = EmbeddedChain.reopen(run_directory / "ledger")
    return chain.web3.eth.contract(chain.web3.to_checksum_address(chain.contract), abi=ABI)


def test_run_directory_and_chain_match_the_returned_result(tmp_path):
    run_directory, attack = tmp_path / "run", {"kind": "bias", "nodes": list_colluders(4), "start": 100}
    result = run_signed(out=run_directory, rounds=113, attacks=[attack], aggregation__screen="verify")

    rows = read_csv_rows(run_directory / "rounds.csv")
    assert [int(row["round"]) for row in rows] == list(range(113))
    assert [float(row["error"]) for row in rows] == result.error.tolist()
    assert [float(row["X_1_2"]) for row in rows] == result.solution[:, 0, 1].tolist()
    assert [float(row["weight_3"]) for row in rows] == result.weights[:, 2].tolist()
    assert json.loads((run_directory / "summary.json").read_text()).items() >= result.summary.items()
    assert result.summary["mae"] == pytest.approx(result.error[11:].mean())
    node_rows = read_csv_rows(run_directory / "nodes.csv")
    nodes = {row["node"]: (row["attacked"], row["marks"], row["silenced"]) for row in node_rows}
    assert (nodes["w2.4"], nodes["w2.5"], len(nodes)) == (("true", "11", "110"), ("false", "0", ""), 24)

    contract = open_contract(run_directory)
    events = contract.events.RoundRecorded.get_logs(from_block=0)
    assert [event.args.round for event in events] == list(range(113))
    assert contract.functions.head().call().hex() == result.summary["head"]
    assert contract.functions.silencedWorkers().call() == [list_colluders(4), [110] * 16]
    _, _, solution, weights, _, marked, *_ = contract.functions.readBody(events[105].args.body).call()
    assert (solution, weights) == (result.solution[105].tobytes(), result.weights[105].tobytes())
    assert marked == list_colluders(4)


@pytest.mark.parametrize(("isolated", "verifications_per_result"), [(False, 1), (True, 6)])
def test_every_dsa_signature_is_created_and_verified(isolated, verifications_per_result, monkeypatch):
    """In an isolated run the sender, the four aggregators and the recorder each verify a result."""
    signed_messages, verified_messages = [], []
    generate_key, wrap_verifier = keys.DsaScheme.generate_key, keys._wrap_verifier

    def generate_logging_key(self):
        key = generate_key(self)
        return keys.PrivateKey(
            key.public, lambda message: signed_messages.append(message) or key.sign(message)
        )

    def wrap_logging_verifier(*arguments):
        verify = wrap_verifier(*arguments)
        return lambda message, signature: verified_messages.append(message) or verify(message, signature)

    monkeypatch.setattr(keys.DsaScheme, "generate_key", generate_logging_key)
    monkeypatch.setattr(keys, "_wrap_verifier", wrap_logging_verifier)
    dcm.run(dcm.load("paper", {"rounds": 5}), isolated=isolated)
    registrations, results = signed_messages[:20], signed_messages[20:]
    assert len(results) == 5 * 20
    assert sorted(registrations + results * verifications_per_result) == sorted(verified_messages)


def test_thread_count_does_not_change_the_solution():
    scenario = dcm.load("byzantine", {"rounds": 10, "signature": "ed25519", "ledger": "none"})
    assert dcm.run(scenario, threads=1).solution.tobytes() == dcm.run(scenario, threads=3).solution.tobytes()


def test_keys_do_not_depend_on_the_seed():
    def generate_addresses():
        random.seed(0)
        np.random.seed(0)
        return run_signed(rounds=1, ledger="none").summary["aggregators"]

    assert not {*generate_addresses()} & {*generate_addresses()}


def test_large_solution_is_in_the_evidence_and_its_digest_on_the_chain(tmp_path):
    equation = {"P": [["2+sin(t)"]], "Q": [[f"cos({column}*t/600)" for column in range(600)]]}
    result = run_signed(out=tmp_path / "run", rounds=4, equation=equation)
    (event, *_) = open_contract(tmp_path / "run").events.RoundRecorded.get_logs(from_block=0)
    assert len(event.args.body) < 1000
    assert result.solution[3].tobytes() in (tmp_path / "run" / "evidence" / "rounds.bin").read_bytes()
    assert dcm.audit(tmp_path / "run").complete


@pytest.mark.parametrize(
    ("entry", "expected_error"),
    [("0.35-t", r"singular.*0\.35|0\.35.*singular"), ("0.36-t", r"0\.385"), ("sqrt(0.36-t)", r"0\.385")],
)
def test_singular_or_undefined_p_ends_the_run_with_valid_earlier_rounds(entry, expected_error, tmp_path):
    with pytest.raises(dcm.InputError, match=expected_error) as raised:
        run_signed(out=tmp_path / "run", equation={"P": [[1, 0], [0, entry]], "Q": [1, 1]})
    assert np.isfinite(raised.value.result.error).all()
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete) == (True, False)
    assert audit.rounds_on_ledger == len(raised.value.result.error) >= 9
    assert open_contract(tmp_path / "run").functions.finished().call()


def test_run_that_cannot_start_creates_no_files(tmp_path):
    with pytest.raises(dcm.InputError, match="singular"):
        run_signed(out=tmp_path / "run", equation={"P": [[1, 1], [1, 1]], "Q": [1, 1]})
    assert not list(tmp_path.iterdir())


def test_existing_output_path_is_not_overwritten(tmp_path):
    (tmp_path / "existing").write_text("results")
    for output_path in (tmp_path, tmp_path / "existing", tmp_path / "existing" / "run"):
        with pytest.raises(dcm.InputError, match=r"exists already|can't be created"):
            run_signed(out=output_path, rounds=1)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("existing", "results")]


def test_deployment_runs_only_once():
    with dcm.deploy(dcm.load("paper", {**UNSIGNED, "rounds": 1})) as deployment:
        deployment.run()
        with pytest.raises(dcm.InputError, match="only once"):
            deployment.run()


def test_old_rounds_are_released_while_an_aggregator_is_partitioned():
    partition = {"sides": [["a4"], ["a1", "a2", "a3"]], "duration": 1000.0}
    scenario = dcm.load("paper", {**UNSIGNED, "rounds": 100, "network.partitions": [partition]})
    round_references, retained_rounds = [], []

    def track_round(round_result):
        round_references.append(weakref.ref(round_result.next_round))
        if len(round_references) == 99:
            gc.collect()
            retained_rounds.extend(reference().number for reference in round_references if reference())

    with dcm.deploy(scenario) as deployment:
        deployment.run(watch=track_round)
    assert set(retained_rounds) <= {97, 98, 99}
    assert 99 in retained_rounds
