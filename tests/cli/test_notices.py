"""What the commands must tell: published columns, marked workers, and warnings about the result."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

from dcm.sweeps.report_page import build_sweep_page

pytestmark = pytest.mark.usefixtures("no_report")

ALIASED_SCENARIO = """
kind = "znn"
rounds = 40
period = 0.05
signature = "ed25519"
ledger = "none"
groups = [{model = "znn1", workers = 1}]
equation = {P = [[2]], Q = ["cos(70*t)"]}
"""
FIT_SCENARIO = """
kind = "diffusion"
signature = "ed25519"
ledger = "none"
topology = {shape = "complete", nodes = 2}
data = {file = "plots.csv", target = "harvest", inputs = ["rain"], passes = 1}
"""


@pytest.mark.parametrize(
    "arguments", [("run",), ("consortium", "init"), ("sweep", "--seeds=1", "--jobs=1")], ids=" ".join
)
def test_only_the_named_columns_are_published(dcm_command, arguments):
    rows = (
        f"{rain:.2f},CONFIDENTIAL,{2 * rain + noise:.2f}\n"
        for rain, noise in np.random.default_rng(0).random((20, 2))
    )
    Path("plots.csv").write_text("rain,farmer,harvest\n" + "".join(rows))
    Path("fit.toml").write_text(FIT_SCENARIO)
    exit_code, output = dcm_command(*arguments, "fit.toml", "--out=out")
    assert (exit_code, output.count("publishes the columns rain, harvest of ")) == (0, 1)
    contents = [path.read_bytes() for path in Path("out").rglob("*") if path.is_file()]
    for roster_path in Path("out").glob("roster.json"):
        contents += map(base64.b64decode, json.loads(roster_path.read_bytes())["files"].values())
    assert any(b"rain,harvest" in content for content in contents)
    assert not any(b"CONFIDENTIAL" in content for content in contents)


def test_marked_workers_are_named(dcm_command):
    attacks = 'attacks=[{kind="bias", nodes=["w2.3"], start=1, stop=4}]'
    settings = [attacks, "rounds=6", "signature=none", "ledger=none"]
    exit_code, output = dcm_command("run", "paper", *(f"--set={text}" for text in settings))
    assert exit_code == 0
    assert "marked, not silenced w2.3 (3 marks) directory" in output


def test_a_run_and_its_audit_warn_about_the_result(dcm_command):
    Path("aliased.toml").write_text(ALIASED_SCENARIO)
    assert "WARNING: " in dcm_command("run", "aliased.toml", "--out=out")[1]
    exit_code, output = dcm_command("audit", "out")
    assert exit_code == 0
    assert output.startswith("sound and complete, but do not rely on the result: WARNING: ")


def test_a_sweep_flags_the_cells_with_a_warning(dcm_command):
    Path("aliased.toml").write_text(ALIASED_SCENARIO)
    exit_code, output = dcm_command(
        "sweep", "aliased.toml", "--vary=period=0.001,0.05", "--seeds=1", "--out=out"
    )
    assert (exit_code, output.count("1/1 (1 with a warning)")) == (0, 1)
    assert "WARNING: The means include cells with a warning: 1 of 2. Cell 2: " in output
    assert ["X = 0" in line for line in Path("out/results.csv").read_text().splitlines()] == [
        False,
        False,
        True,
    ]
    table_rows = Path("out/table.tex").read_text().splitlines()[5:7]
    assert ["1 with a warning" in row for row in table_rows] == [False, True]
    assert "Cell 2" in build_sweep_page(Path("out")).banner.warnings[0]
    assert dcm_command("reproduce", "out")[0] == 0
