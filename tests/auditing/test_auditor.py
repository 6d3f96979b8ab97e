import errno
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from fault_injection import directory_mutations

import dcm
from dcm.storage.run_directory import CURRENT_FORMAT
from tests.auditing.findings import locate_finding, replace_in_file
from tests.support.runs import run_signed, run_unsigned


def test_a_copy_is_sound_and_its_head_ties_it_to_the_run(run_directory):
    head = json.loads((run_directory / "summary.json").read_text())["head"]
    for extra in ("notes.txt", "ledger/.DS_Store"):
        (run_directory / extra).write_text("harmless")
    audit = dcm.audit(run_directory, expect_head=f"0x{head.upper()}")
    assert (audit.sound, audit.complete, audit.rounds, audit.rounds_on_ledger) == (True, True, 14, 14)
    assert locate_finding(run_directory, expect_head="0" * 64) == ("evidence/rounds.bin", None, "head")
    assert "--expect-head" in dcm.audit(run_directory).not_checked[0]


@pytest.mark.parametrize("seeds", [range(start, start + 20) for start in range(0, 80, 20)], ids=str)
def test_no_random_change_is_accepted(original_directory, seeds):
    outcomes = [directory_mutations.run_tampering_trial(original_directory, seed) for seed in seeds]
    assert [str(outcome) for outcome in outcomes if not outcome.is_detected] == []


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "expected", "expected_text"),
    [
        ("rounds.csv", r"(?m)^(7,[^,]*),[^,]*", r"\1,0.001", (7, "reported"), "error"),
        ("rounds.csv", r"(?m)^(7,[^,]*,[^,]*)", r"\g<1>0", (7, "reported"), "error"),
        ("rounds.csv", r"(?m)^(6,.*)\n7,", r"\g<1>00\n8,", (6, "reported"), "group_error"),
        ("rounds.csv", r"(?m)^9,.*\n", "", (9, "reported"), "round"),
        ("rounds.csv", r"(?m)^13,.*\n", "", (13, "reported"), "line 15"),
        ("nodes.csv", r"w1.1,worker,1,true,10", "w1.1,worker,1,true,0", (None, "reported"), "marks"),
        ("summary.json", r'"mae": [^,]*', '"mae": 0.001', (None, "reported"), "mae"),
        ("summary.json", r'\s*"w1.1",', "", (None, "reported"), "silenced"),
        ("summary.json", r'"gas": ', '"gas": 1', (None, "reported"), "gas"),
        ("summary.json", r'"python": "', '"python": "2', (None, "seal"), "changed"),
        ("scenario.toml", "verify", "cluster", (None, "scenario"), "deployed with"),
        ("log.csv", "0.035", "0.0350", (None, "scenario"), "deployed with"),
    ],
)
def test_a_finding_locates_the_change(run_directory, file, pattern, replacement, expected, expected_text):
    replace_in_file(run_directory / file, pattern, replacement)
    assert locate_finding(run_directory) == (file, *expected)
    assert expected_text in dcm.audit(run_directory).finding.detail


def test_a_changed_result_names_its_round_and_the_reports_signer(run_directory):
    path = run_directory / "evidence" / "rounds.bin"
    data = bytearray(path.read_bytes())
    data[data.index(b"\x02\x05\xa4w3.4") + 20] ^= 1  # in the payload of w3.4's result for round 5
    path.write_bytes(data)
    finding = dcm.audit(run_directory).finding
    assert (finding.round, finding.signer, finding.rule) == (5, "a3", "signature")


def test_a_changed_file_digest_is_attributed_to_the_genesis_config(run_directory):
    path, scenario = (
        run_directory / "evidence" / "charter.bin",
        (run_directory / "scenario.toml").read_bytes(),
    )
    path.write_bytes(path.read_bytes().replace(hashlib.sha256(scenario).digest(), bytes(32)))
    assert locate_finding(run_directory) == ("evidence/charter.bin", None, "deployment")


def test_a_finished_run_cannot_be_presented_as_a_killed_one(run_directory):
    content = json.loads((run_directory / "summary.json").read_text())
    kept = [*list(content)[: list(content).index("status") + 1], "files", "sealed_by", "seal"]
    killed = {key: content[key] for key in kept} | {"status": "unfinished"}
    (run_directory / "summary.json").write_text(json.dumps(killed, indent=2) + "\n")
    assert locate_finding(run_directory) == ("summary.json", None, "seal")


@pytest.mark.parametrize("subdirectory", ["ledger", "evidence"])
def test_a_subdirectory_of_another_run_is_rejected(run_directory, subdirectory, tmp_path):
    directory_mutations.create_run_directory(tmp_path / "other")
    shutil.copytree(tmp_path / "other" / subdirectory, run_directory / subdirectory, dirs_exist_ok=True)
    assert locate_finding(run_directory) == ("evidence/charter.bin", None, "deployment")


def test_a_directory_that_cannot_be_audited_is_an_input_error(run_directory, tmp_path):
    run_unsigned(out=tmp_path / "unsigned", rounds=1)
    replace_in_file(run_directory / "summary.json", f'"format": {CURRENT_FORMAT}', '"format": 99')
    for path, message in [
        (tmp_path, "not a run directory"),
        (tmp_path / "unsigned", "nothing to audit"),
        (run_directory, "format 99"),
    ]:
        with pytest.raises(dcm.InputError, match=message):
            dcm.audit(path)


def test_a_run_without_a_ledger_audits_and_says_so(tmp_path):
    run_signed(out=tmp_path / "run", rounds=3, ledger="none")
    audit = dcm.audit(tmp_path / "run")
    assert audit.complete
    assert any('ledger = "none"' in note for note in audit.not_checked)


@pytest.mark.parametrize(
    "file_name", ["summary.json", "scenario.toml", "rounds.csv", "ledger/blocks.bin", "evidence/rounds.bin"]
)
@pytest.mark.parametrize("method", ["open", "lstat"])
def test_an_unreadable_file_is_not_a_finding(run_directory, file_name, method, monkeypatch):
    original_method = getattr(Path, method)

    def deny_access(path, *arguments, **options):  # root ignores file modes
        if path == run_directory / file_name:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return original_method(path, *arguments, **options)

    monkeypatch.setattr(Path, method, deny_access)
    with pytest.raises(dcm.InputError, match=f"{file_name} can't be read: Permission denied"):
        dcm.audit(run_directory)


def test_the_replay_of_a_long_chain_reports_its_progress(run_directory, monkeypatch):
    monkeypatch.setattr("chain.embedded.block_file.MIN_PROGRESS_SIZE", 0)
    calls = []
    dcm.audit(run_directory, progress=lambda done, total: calls.append((done, total)))
    chain_size = (run_directory / "ledger" / "blocks.bin").stat().st_size
    assert calls[-15:] == [(chain_size, chain_size), *((done, 14) for done in range(1, 15))]
