import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import dcm
from tests.support.runs import run_signed

AUDIT_SCRIPT = Path(__file__).parents[2] / "scripts/audit.py"


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    """Holds the runs `sound` and `altered`."""
    root = tmp_path_factory.mktemp("verdicts")
    run_signed(out=root / "sound", rounds=5, ledger="none", groups=[{"model": "znn1", "workers": 1}])
    table = shutil.copytree(root / "sound", root / "altered") / "rounds.csv"
    table.write_text(table.read_text().replace("\n4,0.14,", "\n4,0.15,"))
    return root


@pytest.mark.parametrize(
    ("program", "name", "redirection", "expected_exit_code"),
    [
        ("-m dcm audit", "sound", "2>&1 | true", 0),
        ("-m dcm audit", "sound", "<&- >&- 2>&-", 0),
        ("-m dcm audit", "sound", ">/dev/full", 2),
        ("-m dcm audit --json", "altered", ">/dev/full 2>&-", 1),
        ("-m dcm audit --unknown", "sound", "2>/dev/full", 2),
        ("-m dcm reproduce", "sound", "2>&- | true", 0),
        (shlex.quote(str(AUDIT_SCRIPT)), "sound", "2>&- | true", 0),
        (shlex.quote(str(AUDIT_SCRIPT)), "altered", "2>/dev/full", 1),
    ],
)
def test_the_exit_code_is_independent_of_the_streams(
    directories, program, name, redirection, expected_exit_code
):
    if "/dev/full" in redirection and not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    command = f"{shlex.quote(sys.executable)} {program} {shlex.quote(str(directories / name))} {redirection}"
    process = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, check=False)
    assert process.returncode == expected_exit_code
    assert b"Traceback" not in process.stderr


def test_an_exit_from_native_code_is_not_a_finding(tmp_path):
    (tmp_path / "mine.py").write_text("import ctypes\nctypes.CDLL(None).exit(1)")
    command = [sys.executable, "-m", "dcm", "audit", tmp_path, "--plugin", tmp_path / "mine.py", "--json"]
    process = subprocess.run(command, capture_output=True, check=False)
    assert (process.returncode, json.loads(process.stdout)["sound"]) == (2, None)


def test_an_error_before_the_command_starts_is_not_a_finding(dcm_command, monkeypatch):
    def raise_error(*_):
        raise MemoryError

    monkeypatch.setattr("dcm.cli.verdicts.guard_against_native_exit", raise_error)
    assert dcm_command("audit", ".") == (2, "dcm: out of memory")


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        PermissionError(13, "Permission denied"),
        BrokenPipeError(32, "Broken pipe"),
        dcm.ChainError("unreachable"),
        ZeroDivisionError("defect"),
        EOFError(),
        SystemExit(1),
        typer.Exit(1),
    ],
    ids=lambda error: type(error).__name__,
)
def test_no_exception_exits_1(dcm_command, directories, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr("dcm.storage.run_directory.RunDirectory.open_file", raise_error)
    if isinstance(error, dcm.ChainError | OSError):
        monkeypatch.setattr("dcm.storage.run_directory.RunDirectory.__init__", raise_error)
    for command in ("audit", "report", "reproduce"):
        exit_code, output = dcm_command(command, directories / "sound")
        assert (exit_code, output[:4]) == (2, "dcm:")


@pytest.mark.parametrize(
    ("command", "failing_function"),
    [
        ("audit", "dcm.cli.commands.escape_unprintable"),
        ("report", "dcm.reports.run_page.build_audit_banner"),
        ("reproduce", "dcm.sweeps.run_replay._compare_nodes"),
    ],
)
def test_a_finding_exits_1_despite_a_later_error(
    dcm_command, directories, monkeypatch, command, failing_function
):
    def raise_error(*_):
        raise MemoryError

    monkeypatch.setattr(failing_function, raise_error)
    exit_code, output = dcm_command(command, directories / "altered")
    assert exit_code == 1
    assert "memory" in output.lower()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "not a run directory"),
        ([], "Missing argument"),
        (["nowhere", "--unknown"], "--unknown"),
        (["nowhere", "--plugin", "mine.py"], "mine.py, line 2: ZeroDivisionError"),
    ],
)
def test_json_is_printed_without_a_verdict(dcm_command, tmp_path, arguments, message):
    (tmp_path / "mine.py").write_text("print('loading')\n1 / 0")
    exit_code, output = dcm_command("audit", *arguments, "--json")
    document, _ = json.JSONDecoder().raw_decode(output)
    assert (exit_code, document["sound"], document["finding"]) == (2, None, None)
    assert message in document["error"]
