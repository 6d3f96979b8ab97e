import pytest

import dcm
from dcm.diffusion import scenario as diffusion_scenario
from dcm.diffusion.fitting.verdict import classify_fit, describe_verdict
from tests.diffusion.fitting.verdict_cases import load_verdict_case


@pytest.mark.parametrize(
    ("code", "prefix", "detail"),
    [
        ("converged", "converged", "0.02 standard errors"),
        ("attacks", "NOT the batch fit", "attacked"),
        ("adapt-rule", "NOT the batch fit", 'adapt = "lms"'),
        ("forgetting", "NOT the batch fit", "estimator.forgetting"),
        ("combine-rule", "NOT the batch fit", 'combine = "none"'),
        ("fixed-passes", "NOT converged", "remove data.passes"),
        ("pass-limit", "NOT converged", "set data.passes above 20,000"),
        ("outlier", "NOT converged", "suspect rows"),
        ("spoiled", "NOT reliable", "suspect rows"),
    ],
)
def test_each_cause_has_a_code_and_a_sentence(code, prefix, detail, tmp_path):
    experiment = load_verdict_case(tmp_path, code).experiment
    assert classify_fit(experiment, experiment.source, is_converged=code in ("converged", "spoiled")) == code
    sentence = describe_verdict({"verdict_code": code}, experiment, experiment.source)
    assert sentence.startswith(prefix)
    assert detail in sentence


def test_predict_warns_if_passes_ended_the_fit_before_convergence(tmp_path):
    result = dcm.run(load_verdict_case(tmp_path, "fixed-passes"), tmp_path / "run")
    for model in (result, dcm.fitted(tmp_path / "run")):
        with pytest.warns(RuntimeWarning, match=r"NOT converged: remove data\.passes"):
            model.predict([0, 0])
    summary = result.summary
    assert (summary["rounds"], summary["converged"], summary["verdict_code"]) == (120, False, "fixed-passes")
    assert summary["gap"] > 0.1
    assert summary["verdict"].startswith("NOT converged")


def test_run_that_reaches_the_pass_limit_stops_and_predict_warns(monkeypatch, tmp_path):
    monkeypatch.setattr(diffusion_scenario, "MAX_PASSES", 2)
    with pytest.raises(dcm.InputError, match=r"NOT converged.*line 9 is .* sigmas") as raised:
        dcm.run(load_verdict_case(tmp_path, "outlier"))
    with pytest.warns(RuntimeWarning, match="NOT converged"):
        raised.value.result.predict([0, 0])
