import json
import os
import subprocess
import sys

import pytest

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (ASCII_LOCALE, rb"runs/\xe9\u03c3-1"),
        ({"PYTHONUTF8": "1", "PYTHONIOENCODING": "latin-1"}, b"runs/\xe9\\u03c3-1"),
    ],
)
def test_text_that_the_terminal_cannot_encode_is_escaped_and_stored_unchanged(
    environment, expected, tmp_path
):
    settings = ["name=éσ", "rounds=2", "signature=none", "ledger=none"]
    command = [sys.executable, "-m", "dcm", "run", "paper", *(f"--set={text}" for text in settings)]
    process = subprocess.run(
        command, cwd=tmp_path, env=os.environ | environment, capture_output=True, check=False
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert expected in process.stdout
    assert json.loads((tmp_path / "runs/éσ-1/summary.json").read_bytes())["name"] == "éσ"


def test_an_undecodable_value_is_an_input_error(dcm_command):
    exit_code, output = dcm_command("run", "paper", "--set", "name=\udcff")
    assert (exit_code, output[:34]) == (2, r"dcm: --set name=\udcff: the value ")
