"""A fit of a file as a signed run: its audit, inspection, report, sweep and reproduction."""

import json

import numpy as np
import pytest
from scipy import special

import dcm
from dcm.diffusion import metrics
from dcm.diffusion.fitting.fit_metrics import compute_fit_metrics
from dcm.diffusion.protocol.computation import NodeResult
from dcm.diffusion.protocol.trial_verifier import TrialVerifier
from tests.diffusion.file_fixtures import SIGNED, generate_readings, load_file_scenario, load_signed_fit


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fit")
    return dcm.run(load_signed_fit(directory, {"ledger": "embedded"}), directory / "run")


def test_run_is_on_the_ledger_and_is_reproducible(result):
    audit = dcm.audit(result.path)
    assert (audit.finding, audit.complete, audit.rounds_on_ledger) == (None, True, 14)
    assert dcm.reproduce(result.path)
    assert any("Brest" in row and "recorded" in row for row in dcm.show(result.path, round=13)[-1].rows)


def test_audit_tolerates_the_rounding_of_another_machine(result, monkeypatch):
    def perturb_function(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, **kwargs: function(*args, **kwargs) * (1 + 4e-16))

    for name in ("exp", "log", "log10", "sin", "cos"):
        perturb_function(np, name)
    perturb_function(np.linalg, "qr")
    perturb_function(special, "ndtr")
    perturb_function(special, "log_ndtr")
    assert dcm.audit(result.path).finding is None


@pytest.mark.parametrize("key", ["coefficients", "converged", "verdict_code"])
def test_audit_recomputes_the_fit(key, monkeypatch, tmp_path):
    def forge_fit_metrics(*arguments):
        fields = compute_fit_metrics(*arguments)
        coefficients = {term: 1.00001 * value for term, value in fields["coefficients"].items()}
        forged = {"coefficients": coefficients, "converged": True, "verdict_code": "converged"}
        return fields | {key: forged[key]}

    with monkeypatch.context() as patch:
        patch.setattr(metrics, "compute_fit_metrics", forge_fit_metrics)
        dcm.run(load_signed_fit(tmp_path, {"data.passes": 1}), tmp_path / "run")
    assert dcm.audit(tmp_path / "run").finding.detail.startswith(key)


@pytest.mark.parametrize("location", ["coefficients", "batch", "nodes.csv", "estimate"])
def test_audit_finds_a_forged_coefficient_of_tiny_magnitude(location, monkeypatch, tmp_path):
    get_node_columns, encode_result = metrics.DiffusionMetrics.get_node_columns, NodeResult.encode

    def forge_fit_metrics(*arguments):
        fields = compute_fit_metrics(*arguments)
        (fields if location == "coefficients" else fields["batch"])["coefficients"]["b"] *= -1
        return fields

    def forge_node_columns(run_metrics, node_name):
        columns = get_node_columns(run_metrics, node_name)
        return columns | {"w_b": columns["w_b"] and -columns["w_b"]}

    def forge_result(node_result):
        return encode_result(node_result._replace(estimate=node_result.estimate * [1, 1, -1, 1]))

    table = generate_readings(100).assign(b=lambda rows: 1e12 * rows.b)
    with monkeypatch.context() as patch:
        if location == "nodes.csv":
            patch.setattr(metrics.DiffusionMetrics, "get_node_columns", forge_node_columns)
        elif location == "estimate":
            patch.setattr(NodeResult, "encode", forge_result)
            patch.setattr(TrialVerifier, "false_estimates", {})
        else:
            patch.setattr(metrics, "compute_fit_metrics", forge_fit_metrics)
        dcm.run(load_file_scenario(tmp_path, table, SIGNED, passes=1), tmp_path / "run")
    finding = dcm.audit(tmp_path / "run").finding
    expected = "nodes.csv" if location == "estimate" else location
    assert expected in (finding.file, finding.detail.split()[0].split(".")[0])


@pytest.mark.parametrize("combine", ["metropolis", "robust-pool"])
def test_attacks_and_losses_in_the_signed_rounds_pass_the_audit(combine, tmp_path):
    attacks = [{"kind": kind, "nodes": ["Brest"]} for kind in ("false-data", "overconfident")]
    overrides = {"estimator.combine": combine, "attacks": attacks, "network.loss": 0.1, "signed_rounds": 25}
    dcm.run(load_signed_fit(tmp_path, overrides), tmp_path / "run")
    assert dcm.audit(tmp_path / "run").complete


def test_terminal_and_report_show_both_fits(result, dcm_command):
    summary = json.loads((result.path / "summary.json").read_text())
    cells = [f"{fit['coefficients']['b']:.6g}" for fit in (summary, summary["batch"])]
    status, output = dcm_command("run", result.path / "scenario.toml", "--out", "repeated")
    assert status == 0
    assert f" b {' '.join(cells)} " in output
    assert summary["verdict"] in output
    dcm.report(result.path)
    page = (result.path / "report.html").read_text("utf-8")
    assert all(text in page for text in (*cells, "&lt;b&gt;a", summary["verdict"], 'id="fit"'))
    assert "<b>a" not in page


def test_later_rows_of_a_long_fit_are_thinned(monkeypatch, tmp_path):
    monkeypatch.setattr(metrics, "MAX_UNTHINNED_ROUNDS", 50)
    round_count = dcm.run(load_signed_fit(tmp_path), tmp_path / "run").summary["rounds"]
    round_numbers = np.loadtxt(tmp_path / "run" / "rounds.csv", delimiter=",", skiprows=1, usecols=0).tolist()
    assert (round_numbers[:50], round_numbers[-1]) == (list(range(50)), round_count - 1)
    assert len(round_numbers) <= 100 < round_count
    assert dcm.audit(tmp_path / "run").complete


def test_sweep_over_passes(tmp_path):
    scenario = load_signed_fit(tmp_path)
    sweep = dcm.sweep(scenario, vary={"data.passes": [1, 30]}, seeds=1, out=tmp_path / "sweep", jobs=1)
    short_fit, long_fit = sweep.rows
    assert short_fit["gap"] > 10 * long_fit["gap"]
    assert long_fit["coefficients.b"] == pytest.approx(-2, abs=0.2)
    assert "verdict_code" not in long_fit
