"""`dcm proof export` and `verify`."""

import json
import random
from copy import replace
from pathlib import Path

import numpy as np
import pytest

import dcm
from chain.embedded import EmbeddedChain
from dcm.messages.keys import Secp256k1Scheme
from dcm.messages.serialization import encode
from dcm.proofs.round_proof import decode_proof
from tests.support.runs import run_signed, run_unsigned

SMALL = {"rounds": 8, **{f"groups__{group}__workers": 1 for group in (1, 2, 3, 4)}}
REPLACEMENTS = [{"node": "a2", "round": 1}, {"node": "a3", "round": 3}]


@pytest.fixture(scope="module", params=["embedded", "none"])
def run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("proofs") / "run"
    return run_signed(out=directory, ledger=request.param, replacements=REPLACEMENTS, **SMALL)


def verify(run, proof, **options):
    return dcm.verify_proof(proof, genesis=run.summary["genesis"], **options)


def test_each_round_is_proven_across_replacements(run):
    for round_number in range(8):
        proven = verify(run, dcm.export_proof(run.path, round_number))
        assert (proven.round, proven.is_final) == (round_number, round_number == 7)
        np.testing.assert_array_equal(proven.solution, run.solution[round_number])
        np.testing.assert_array_equal(proven.weights, run.weights[round_number])
    assert proven.digest == run.summary["head"]
    assert not {"a2", "a3"} & set(proven.signers)


def test_no_changed_byte_passes(run):
    proof, rng = dcm.export_proof(run.path, 2), random.Random(0)
    assert decode_proof(proof).handovers
    mutants = [proof[:-1], proof + b"\0", b""]
    for index, byte in enumerate(proof):
        mutants.append(proof[:index] + bytes([byte ^ rng.randrange(1, 256)]) + proof[index + 1 :])
    for mutant in mutants:
        with pytest.raises(dcm.InvalidProof):
            verify(run, mutant)


@pytest.mark.parametrize("indices", [[], [0], [1], [1, 0], [0, 0, 1], [0, 1, 1]], ids=str)
def test_proof_needs_exactly_the_earlier_replacements(run, indices):
    proof = decode_proof(dcm.export_proof(run.path, 7))
    handovers = tuple(proof.handovers[index] for index in indices)
    if indices == [0] and "a3.2" not in dict(proof.certificate.signatures):
        handovers = ()
    with pytest.raises(dcm.InvalidProof):
        verify(run, encode(replace(proof, handovers=handovers)))


def test_round_of_another_run_with_the_same_keys_is_rejected(tmp_path, monkeypatch):
    results = []
    for name in "ab":
        secrets = iter(range(1, 100))
        monkeypatch.setattr(
            Secp256k1Scheme,
            "generate_key",
            lambda scheme, secrets=secrets: scheme.load_private_key(next(secrets).to_bytes(32)),
        )
        results.append(run_signed(out=tmp_path / name, **SMALL))
    own, foreign = (decode_proof(dcm.export_proof(result.path, 5)) for result in results)
    assert own.origin.aggregators == foreign.origin.aggregators
    for origin in foreign.origin, own.origin, replace(own.origin, domain=foreign.origin.domain):
        with pytest.raises(dcm.InvalidProof):
            verify(results[0], encode(replace(foreign, origin=origin)))


def test_solution_in_the_annex_is_proven(tmp_path):
    matrix = (2 * np.eye(23)).tolist()
    result = run_signed(out=tmp_path / "run", equation={"P": matrix, "Q": matrix}, **SMALL | {"rounds": 2})
    proof = dcm.export_proof(result.path, 1)
    np.testing.assert_array_equal(verify(result, proof).solution, result.solution[1])
    with pytest.raises(dcm.InvalidProof, match="annex"):
        verify(result, proof[:-1] + bytes([proof[-1] ^ 1]))


def test_comparison_with_the_chain(tmp_path, monkeypatch):
    result, other = (run_signed(out=tmp_path / name, **SMALL) for name in "ab")
    proof = dcm.export_proof(result.path, 4)
    monkeypatch.setattr("dcm.proofs.verification.connect_chain", EmbeddedChain.reopen)
    assert verify(result, proof, rpc=result.path / "ledger").round == 4
    with pytest.raises(dcm.InvalidProof, match="has no Ledger of this run"):
        verify(result, proof, rpc=other.path / "ledger")


def test_commands(run, dcm_command):
    assert dcm_command("proof", "export", run.path, "--round=7", "--out=p")[0] == 0
    code, printed = dcm_command("proof", "verify", "p", "--genesis", run.summary["genesis"], "--json")
    assert (code, json.loads(printed)["solution"]) == (0, run.solution[7].tolist())
    code, printed = dcm_command("proof", "verify", "p", "--genesis", "00" * 32)
    assert (code, printed.startswith("FAILED: it is for the run with the genesis")) == (1, True)
    for arguments, message in [
        (["export", run.path, "--round=7", "--out=p"], "p exists already"),
        (["export", run.path, "--round=8", "--out=q"], "has no round 8: it has 8 rounds"),
        (["verify", "p"], "exactly one of --genesis and --roster"),
        (["verify", "p", "--genesis=12"], "64 hexadecimal digits"),
        (["verify", "q", "--genesis", "00" * 32], "q can't be read"),
    ]:
        code, printed = dcm_command("proof", *arguments)
        assert (code, message in printed) == (2, True), printed


def test_runs_without_usable_certificates_are_refused(tmp_path):
    with pytest.raises(dcm.InputError, match="it has no certificates"):
        dcm.export_proof(run_unsigned(out=tmp_path / "run", **SMALL).path, 0)
    with pytest.raises(dcm.InputError, match="has format 1"):
        dcm.export_proof(Path(__file__).parents[1] / "runs" / "formats" / "1" / "joins", 0)
