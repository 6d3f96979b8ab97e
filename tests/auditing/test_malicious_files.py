import os

import pytest

import dcm
from tests.auditing.findings import locate_finding
from tests.support.runs import run_signed

FILES = ["summary.json", "scenario.toml", "log.csv", "rounds.csv", "nodes.csv"]
FILES += ["ledger/blocks.bin", "evidence/charter.bin", "evidence/rounds.bin"]


def replace_with_link(path):
    path.symlink_to(path.rename(path.parent.parent / "outside"))


def replace_with_fifo(path):
    path.unlink()
    os.mkfifo(path)


def make_huge(path):
    os.truncate(path, 2**36)  # sparse


def write_huge_length(path):
    path.write_bytes(b"\xdd\xff\xff\xff" * 4)


def write_deep_nesting(path):
    path.write_bytes((b"[" if path.suffix != ".bin" else b"\x91") * 10**6)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    "corrupt_file", [replace_with_link, replace_with_fifo, make_huge, write_huge_length, write_deep_nesting]
)
def test_a_malicious_file_is_rejected_by_name(run_directory, file, corrupt_file):
    corrupt_file(run_directory / file)
    assert file.startswith(dcm.audit(run_directory).finding.file)


def test_a_linked_subdirectory_is_rejected(run_directory):
    (run_directory / "ledger").symlink_to((run_directory / "ledger").rename(run_directory.parent / "outside"))
    assert locate_finding(run_directory) == ("ledger", None, "path")


@pytest.mark.parametrize(
    "line", ['samples = "../secret.csv"', 'samples = "/etc/passwd"', "P = [[\"open('{}', 'w')\"]]\nQ = [[1]]"]
)
def test_a_malicious_scenario_reads_no_other_file_and_runs_no_code(line, tmp_path, monkeypatch):
    (tmp_path / "secret.csv").write_text("t,P_1_1,Q_1_1\n0,1,1\n1,1,1\n")
    malicious_toml = f'kind = "znn"\nsignature = "ed25519"\n[equation]\n{line.format(tmp_path / "ran")}'
    monkeypatch.setattr(dcm.Scenario, "to_toml", lambda self: malicious_toml.encode())
    run_signed(out=tmp_path / "run", rounds=1)
    if line.startswith("samples"):
        assert locate_finding(tmp_path / "run") == ("scenario.toml", None, "path")
    else:
        with pytest.raises(dcm.InputError, match="equation: P"):
            dcm.audit(tmp_path / "run")
    assert not (tmp_path / "ran").exists()
