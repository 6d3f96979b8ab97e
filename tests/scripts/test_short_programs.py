import subprocess
import sys
from pathlib import Path

import dcm

SCRIPTS = Path(__file__).parents[2] / "scripts"


def run_script(name, *arguments):
    process = subprocess.run(
        [sys.executable, SCRIPTS / name, *arguments], capture_output=True, text=True, check=False
    )
    return process.returncode, process.stdout + process.stderr


def test_deploy_leaves_a_contract_without_rounds(tmp_path):
    code, output = run_script("deploy.py", "paper", "--out", tmp_path / "run")
    audit = dcm.audit(tmp_path / "run")
    assert (code, audit.sound, audit.complete, audit.rounds) == (0, True, False, 0)
    assert audit.head in output
    assert "workers     20" in output


def test_run_and_audit(tmp_path):
    (tmp_path / "mine.toml").write_text('kind = "znn"\nrounds = 3\n[equation]\nP = [[2]]\nQ = [["t"]]')
    code, output = run_script("run_scenario.py", tmp_path / "mine.toml", "--out", tmp_path / "run")
    assert (code, "rounds: 3" in output) == (0, True)
    assert run_script("audit.py", tmp_path / "run")[1].startswith("sound, complete: 3 rounds")
    assert run_script("audit.py", tmp_path / "run", "--expect-head", "0" * 64)[0] == 1
