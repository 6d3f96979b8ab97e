import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dcm
from dcm.diffusion.fitting import convergence
from dcm.diffusion.fitting.findings import list_findings
from tests.diffusion.file_fixtures import SIGNED, TABLE, load_file_scenario, load_file_source, replace_cell

MOTES = TABLE.assign(mote=list("vwxyz") * 120)
STUCK_MOTES = MOTES.assign(y=MOTES.y.where(MOTES.mote != "x", 85.0))
STATIONS = pd.DataFrame(
    12 + lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(150, 5)), axis=0),
    columns=list("ABCDE"),
).assign(time=np.arange(150))
POOL = {"estimator.combine": "robust-pool"}


def test_stuck_node_is_named_in_the_verdict_and_by_predict_and_is_audited(tmp_path):
    result = dcm.run(load_file_scenario(tmp_path, STUCK_MOTES, SIGNED, node="mote"), tmp_path / "run")
    (finding,) = result.summary["findings"]
    assert finding.items() >= {"code": "stuck-node", "node": "x", "line": 4, "rows": 120, "value": 85}.items()
    assert result.summary["verdict_code"] == "spoiled"
    with pytest.warns(RuntimeWarning, match=r"NOT reliable.*node x is stuck at 85.*data\.exclude"):
        dcm.fitted(tmp_path / "run").predict([0, 0])
    audit = dcm.audit(tmp_path / "run")
    assert audit.finding is None
    assert "node x is stuck" in audit.warnings[0]
    summary_path = tmp_path / "run" / "summary.json"
    stored = json.loads(summary_path.read_text())
    summary_path.write_text(json.dumps(stored | {"findings": [finding | {"node": "v"}]}))
    assert "findings.1.node" in dcm.audit(tmp_path / "run").finding.detail


def test_outlier_stops_the_run_long_before_the_pass_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(convergence, "SPOILED_TRAFFIC_BUDGET", 10**6)
    with pytest.raises(dcm.Stopped, match=r"line 9 is .* \(y = 50000\)") as raised:
        dcm.run(load_file_scenario(tmp_path, replace_cell(TABLE, 7, "y", 50_000), lower=0))
    summary = raised.value.result.summary
    assert (summary["verdict_code"], summary["rows"]["suspect"]) == ("outlier", 1)
    assert summary["passes"] < 100


@pytest.mark.parametrize(
    ("table", "data", "expected"),
    [
        (replace_cell(STATIONS, 60, "C", 1234.5), {"lags": [1, 2]}, ("outlier", "C", 62)),
        (replace_cell(STATIONS, 60, "C", 1234.5), {"transform": "log"}, ("outlier", "C", 62)),
        (STATIONS.assign(B=STATIONS.B + 273.15), {}, ("deviant-node", "B", 3)),
        (STATIONS.assign(E=STATIONS.E.where(STATIONS.time < 50, 13.0)), {}, ("stuck-node", "E", 52)),
    ],
)
def test_fault_in_a_wide_file_is_one_finding(table, data, expected, tmp_path):
    findings = list_findings(load_file_source(tmp_path, table, layout="wide", **data))
    assert [(finding["code"], finding["node"], finding["line"]) for finding in findings] == [expected]


def test_wild_input_that_makes_the_nodes_diverge_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(convergence, "SPOILED_TRAFFIC_BUDGET", 10**6)
    with pytest.raises(dcm.Stopped, match=r"diverged.*line 9 is .* \(a = 3e\+12\)"):
        dcm.run(load_file_scenario(tmp_path, replace_cell(TABLE, 7, "a", 3e12), lower=0))


def test_wild_input_is_named_once_despite_taps(tmp_path):
    source = load_file_source(tmp_path, replace_cell(TABLE, 30, "b", 777.7), {"estimator.taps": 2})
    (finding,) = list_findings(source)
    assert (finding["line"], finding["column"], finding["value"]) == (32, "b", 777.7)


def test_single_time_series_that_sticks_is_found(tmp_path):
    table = TABLE.assign(time=np.arange(600), y=TABLE.y.where(TABLE.index < 400, 3.0))
    (finding,) = list_findings(load_file_source(tmp_path, table, time="time"))
    assert finding.items() >= {"code": "stuck-node", "node": None, "line": 402, "rows": 200}.items()


@pytest.mark.parametrize(
    ("table", "data", "faulty_node"),
    [
        (STUCK_MOTES, {"node": "mote"}, "x"),
        (STUCK_MOTES.replace(85.0, 0.0), {"node": "mote", "lower": 0}, "x"),
        (STATIONS.assign(D=85.0), {"layout": "wide"}, "D"),
        (STATIONS.assign(D=STATIONS.D * 10), {"layout": "wide"}, "D"),
    ],
)
def test_robust_pool_fits_around_a_faulty_node(table, data, faulty_node, tmp_path):
    result = dcm.run(load_file_scenario(tmp_path, table, POOL, **data))
    expected = load_file_source(tmp_path, table, exclude=[faulty_node], **data).batch_fit
    assert list(result.summary["batch"]["coefficients"].values()) == pytest.approx(expected.weights)
    assert (abs(result.estimates[:, :-1] - expected.weights) < 1.5 * expected.standard_errors).all()
    (warning,) = result.warnings
    assert f"node {faulty_node} is" in warning


def test_robust_pool_rejects_a_stuck_majority(tmp_path):
    table = MOTES.assign(y=MOTES.y.where(MOTES.mote < "x", 85.0))
    with pytest.raises(dcm.InputError, match="node z: y is constant"):
        load_file_source(tmp_path, table, POOL, node="mote")
