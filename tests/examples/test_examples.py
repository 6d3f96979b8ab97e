"""Each example runs as its docstring shows: a signed run, its audit, a sweep, and both reproductions."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
SHORT_RUN_OVERRIDES = {
    "paper": ["rounds=12"],
    "byzantine": ["rounds=12", "attacks.1.start=0", "aggregation.screen=none"],
    "resilient-diffusion": ["rounds=40", "trials=2", "signed_rounds=4"],
}
BUILTIN_RULES = {
    "groups.1.activation": "linear",
    "groups.3.model": "znn3",
    "aggregation.screen": "none",
    "aggregation.weights": "equal",
    "attacks.1.kind": "bias",
    "estimator.combine": "uniform",
}


@pytest.mark.parametrize("path", sorted(EXAMPLES_DIRECTORY.glob("*.py")), ids=lambda path: path.stem)
def test_example_supports_run_sweep_audit_and_reproduce(path, dcm_command, no_report):
    command_pattern = rf"dcm run (\S+) --plugin examples/{path.name} --set (\S+)=([\w-]+)"
    scenario, key, rule = re.search(command_pattern, path.read_text()).groups()
    overrides = [f"--set={override}" for override in SHORT_RUN_OVERRIDES[scenario]]
    if path.stem == "screen":
        overrides.append('--set=attacks=[{kind="bias", nodes=["w1.1"]}]')
    exit_code, output = dcm_command(
        "run", scenario, "--plugin", path, f"--set={key}={rule}", *overrides, "--out=run"
    )
    assert exit_code == 0, output
    vary_option = f"--vary={key}={rule},{BUILTIN_RULES[key]}"
    exit_code, output = dcm_command(
        "sweep", scenario, "--plugin", path, vary_option, *overrides, "--seeds=1", "--out=sweep"
    )
    assert exit_code == 0, output

    summary = json.loads(Path("run/summary.json").read_text())
    metric = "mae" if "mae" in summary else "msd_db"
    plugin_row, builtin_row = csv.DictReader(Path("sweep/results.csv").read_text().splitlines())
    assert summary["signature"] == "dsa"
    assert float(plugin_row[metric]) == summary[metric]
    assert float(plugin_row[metric]) != float(builtin_row[metric])

    plugin_copy = shutil.copy(path, "received.py")
    for command in (("audit", "run"), ("reproduce", "run"), ("reproduce", "sweep")):
        exit_code, output = dcm_command(*command)
        assert exit_code == 2
        assert f"needs the plug-in {rule!r} from {path.name!r}" in output
        exit_code, output = dcm_command(*command, "--plugin", plugin_copy)
        assert exit_code == 0, output
