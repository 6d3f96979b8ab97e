import shutil

import msgspec
import pytest

import dcm
from dcm.inspection import directory_reader, sealed_reader
from dcm.runs.evidence import decode_entries
from dcm.runs.stored_run import StoredRun
from tests.support.runs import run_signed


@pytest.fixture(scope="module")
def attacked_run(tmp_path_factory):
    attacks = [
        {"kind": "bias", "nodes": ["w1.1"]},
        {"kind": "bias", "nodes": ["w2.1"], "start": 3},
        {"kind": "lie", "nodes": ["a3"]},
    ]
    return run_signed(
        out=tmp_path_factory.mktemp("sealed") / "run",
        rounds=5,
        groups=[{"model": "znn1", "workers": 2}] * 4,
        aggregation={"screen": "verify", "max_marks": 3},
        attacks=attacks,
    ).path


def show_without_replay(path, **query):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sealed_reader, "MAX_REPLAYED_ROUNDS", 4)
        return dict(dcm.show(path, **query)[0].rows)


def test_a_long_run_has_the_replays_totals_and_says_what_was_not_checked(attacked_run):
    replayed, sealed = dict(dcm.show(attacked_run)[0].rows), show_without_replay(attacked_run)
    assert (sealed["silenced"], sealed["faulty aggregators"]) == ("in round 2: w1.1", "a3")
    assert {label for label in sealed if sealed[label] != replayed.get(label)} == {"checked", "not checked"}
    assert show_without_replay(attacked_run, node="w2.1")["marked"] == "2 times: rounds 3-4"


@pytest.mark.parametrize(
    ("file_name", "edit", "message"),
    [
        ("summary.json", lambda content: content.replace(b'"a3"', b'"a4"'), "seal"),
        ("nodes.csv", lambda content: content.replace(b"w1.1", b"w1.3"), "seal"),
        ("evidence/rounds.bin", lambda content: content[:-1], "not the head"),
    ],
)
def test_a_changed_file_is_reported(attacked_run, tmp_path, file_name, edit, message):
    path = shutil.copytree(attacked_run, tmp_path / "run") / file_name
    path.write_bytes(edit(path.read_bytes()))
    with pytest.raises(dcm.InputError, match=message):
        show_without_replay(tmp_path / "run")


@pytest.mark.parametrize(("signed_rounds", "is_replayed"), [(3, True), (5, False)])
def test_only_the_signed_rounds_of_a_diffusion_run_count(signed_rounds, is_replayed, tmp_path):
    settings = {"rounds": 8, "trials": 1, "signed_rounds": signed_rounds, "signature": "ed25519"}
    result = dcm.run(dcm.load("resilient-diffusion", settings | {"ledger": "none"}), tmp_path / "run")
    rows = show_without_replay(result.path)
    assert (rows["rounds"], rows["head"]) == (f"{signed_rounds}, the last one final", result.summary["head"])
    assert ("not checked" not in rows) == is_replayed


def test_an_altered_annex_is_reported_for_a_worker_that_it_does_not_name(attacked_run, monkeypatch):
    """The marks of a large record are in its annex."""

    def decode_altered_entries(frames, first_round):
        for frame, entry in decode_entries(frames, first_round):
            is_first = entry.decision.certificate == first_certificate
            yield frame, msgspec.structs.replace(entry, annex=b"") if is_first else entry

    with StoredRun(attacked_run, replay=False).open_evidence() as evidence:
        first_certificate = next(decode_entries(evidence.read_frames(), 0))[1].decision.certificate
    monkeypatch.setattr(directory_reader, "decode_entries", decode_altered_entries)
    with pytest.raises(dcm.InputError, match="annex"):
        show_without_replay(attacked_run, node="w4.2")
