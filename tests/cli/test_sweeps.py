from pathlib import Path

import pytest

from dcm.cli.sweeps import parse_axes

pytestmark = pytest.mark.usefixtures("no_report")
SHORT_SWEEP = ("sweep", "paper", "--set=rounds=14", "--set=groups=[{model='znn1'}]", "--seeds=1", "--out=out")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0, 1e-2,true,multi-krum", [0, 0.01, True, "multi-krum"]),
        ('["w1.1"],["w1.1", "w1.2"]', [["w1.1"], ["w1.1", "w1.2"]]),
        ('max(t, 1),"a,(b",{x=1, y=2}', ["max(t, 1)", "a,(b", {"x": 1, "y": 2}]),
    ],
)
def test_values_are_split_at_top_level_commas(text, expected):
    assert parse_axes([f"key={text}"]) == {"key": expected}


@pytest.mark.parametrize("options", [["period"], ["period=1,,2"], ["=1"], ["period=1", "period=2"]])
def test_a_malformed_axis_exits_2(options, dcm_command):
    exit_code, output = dcm_command(*SHORT_SWEEP, *(f"--vary={option}" for option in options))
    assert exit_code == 2
    assert output.startswith("dcm: --vary")


def test_some_failed_cells_are_not_fatal_and_a_difference_exits_1(dcm_command):
    exit_code, output = dcm_command(*SHORT_SWEEP, "--vary=groups.1.gain=1,1e6")
    assert exit_code == 0
    assert "2 cells, 1 failed, 0 resumed" in output
    assert "cell 2 failed" in output
    Path("out/results.csv").write_text(Path("out/results.csv").read_text().replace("failed", "ok"))
    exit_code, output = dcm_command("reproduce", "out")
    assert exit_code == 1
    assert "cell 2, status" in output


def test_a_sweep_exits_1_if_every_cell_fails(dcm_command):
    exit_code, output = dcm_command(*SHORT_SWEEP, "--set=groups.1.gain=1e6")
    assert exit_code == 1
    assert "diverged" in output
