import csv
import json

import numpy as np
import pytest

import dcm
from tests.support.runs import UNSIGNED
from tests.sweeps.fixtures import FAULTY_PLUGIN, SMALL_SCENARIO, run_small_sweep

pytestmark = pytest.mark.usefixtures("no_report")


def test_each_cell_equals_the_run_of_its_point_and_seed(tmp_path):
    variants = [{"name": "plain"}, {"name": "clipped", "groups": {"1": {"activation": "clip"}}}]
    scenario, vary = SMALL_SCENARIO | {"variants": variants}, {"groups.1.gain": np.array([0.5, 1.0])}
    sweep = dcm.sweep(scenario, tmp_path / "out", seeds=2, vary=vary, overrides={"seed": 7})
    rows = list(csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines()))
    assert [(row["variant"], row["groups.1.gain"], row["seed"]) for row in rows] == [
        (variant, gain, seed) for variant in ("plain", "clipped") for gain in ("0.5", "1.0") for seed in "78"
    ]
    for row in rows:
        overrides = {
            "variant": row["variant"],
            "groups.1.gain": float(row["groups.1.gain"]),
            "seed": int(row["seed"]),
        }
        assert float(row["mae"]) == dcm.run(dcm.load(scenario, overrides | UNSIGNED)).summary["mae"]
    assert len({row["mae"] for row in rows}) == 8
    expected_mean = np.mean([row["mae"] for row in sweep.rows[2:4]])
    assert sweep.means[1].figures["mae"].mean == pytest.approx(expected_mean)
    manifest = json.loads((tmp_path / "out/sweep.json").read_text())
    assert manifest["format"] == 2
    assert list(rows[0]) == [
        "cell",
        *manifest["axes"],
        "seed",
        "status",
        "reason",
        *manifest["metrics"],
        "warning",
    ]


def test_failed_cells_are_recorded_and_only_crashed_ones_are_retried(tmp_path, plugin):
    plugin(FAULTY_PLUGIN)
    log_file = tmp_path / "log"
    options = {
        "vary": {"groups.1.fault": ["crash", "exception", "none"], "groups.1.gain": [1, 1e6]},
        "overrides": {"groups.1.activation": "faulty", "groups.1.log": str(log_file)},
    }
    rows = run_small_sweep(tmp_path / "out", 1, jobs=1, **options).rows
    assert [row["status"] for row in rows] == ["failed"] * 4 + ["ok", "failed"]
    assert "signal 9" in rows[0]["reason"]
    assert rows[2]["reason"] == "mine.py, line 11: KeyError: 'oops'"
    assert "diverged" in rows[5]["reason"]
    assert rows[5]["mae"] is None
    assert "& -- & 0 of 1" in (tmp_path / "out/table.tex").read_text()
    log_file.unlink()
    assert run_small_sweep(tmp_path / "out", 1, **options).rows == rows
    assert log_file.read_text().split() == ["crash", "crash"]


def test_a_rule_without_source_warns_and_resumes_in_the_same_process(tmp_path, plugin, caplog):
    plugin("dcm.activation('generated')(eval('lambda error: error / 2'))")
    options = {"overrides": {"groups.1.activation": "generated"}}
    assert not run_small_sweep(tmp_path / "out", **options).failed
    assert "only this process can resume" in caplog.text
    assert run_small_sweep(tmp_path / "out", **options).resumed == 2
