import json
from typing import get_type_hints

import msgspec
import pytest

import dcm
from dcm.workload.summary import RunSummary
from tests.runs.test_formats import FORMAT_1


@pytest.mark.parametrize(
    ("source", "overrides"),
    [
        ("tdoa", {"rounds": 3}),
        ("censored-diffusion", {"rounds": 20, "trials": 1, "signed_rounds": 1}),
        (FORMAT_1 / "diffusion" / "scenario.toml", {}),
        (FORMAT_1 / "fit" / "scenario.toml", {"data.holdout": 0.2}),
    ],
    ids=["znn", "censored", "diffusion", "fit"],
)
def test_a_run_writes_only_declared_fields_with_their_declared_types(source, overrides, tmp_path):
    scenario = dcm.load(source, overrides | {"signature": "ed25519"})
    dcm.run(scenario, tmp_path / "run")
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary.keys() <= get_type_hints(RunSummary).keys() | get_type_hints(scenario.summary_type).keys()
    assert msgspec.convert(summary, RunSummary) | msgspec.convert(summary, scenario.summary_type) == summary
