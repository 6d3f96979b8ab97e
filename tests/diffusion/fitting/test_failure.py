import warnings
from pathlib import Path

import pytest

import dcm
from tests.diffusion.file_fixtures import SIGNED, TABLE, load_file_scenario
from tests.diffusion.fitting.verdict_cases import load_verdict_case

RELEASED_DISTANT_FIT = Path(__file__).parents[2] / "runs" / "formats" / "1" / "distant-fit"
OFFSET_TABLE = TABLE.assign(b=TABLE.b + 290)  # too ill-conditioned for a gradient rule


def test_fit_far_from_the_batch_fit_stops_the_run_and_predict_warns(tmp_path):
    scenario = load_file_scenario(tmp_path, OFFSET_TABLE, SIGNED | {"estimator.adapt": "lms"})
    with pytest.raises(dcm.InputError, match=r"NOT the batch fit.*remove estimator\.adapt") as raised:
        dcm.run(scenario, tmp_path / "run")
    assert abs(raised.value.result.summary["coefficients"]["b"] + 2) > 1
    audit = dcm.audit(tmp_path / "run")
    assert (audit.finding, audit.complete) == (None, False)
    with pytest.warns(RuntimeWarning, match="NOT the batch fit"):
        dcm.fitted(tmp_path / "run").predict([0, 290])


def test_fixed_passes_complete_however_far_the_fit_is(tmp_path):
    result = dcm.run(load_file_scenario(tmp_path, OFFSET_TABLE, {"estimator.adapt": "lms"}, passes=3))
    assert result.summary["status"] == "complete"
    assert result.summary["prediction_gap"] > 1


@pytest.mark.parametrize("code", ["attacks", "forgetting", "combine-rule", "fixed-passes"])
def test_study_completes_with_a_warning(code, tmp_path):
    result = dcm.run(load_verdict_case(tmp_path, code))
    assert (result.summary["status"], result.summary["verdict_code"]) == ("complete", code)
    warning, *error_warnings = result.warnings
    assert bool(error_warnings) == (code == "attacks")
    assert result.summary["verdict"] in warning
    with pytest.warns(RuntimeWarning, match="this model is NOT"):
        result.predict([0, 0])


def test_converged_fit_has_no_warning(tmp_path):
    result = dcm.run(load_verdict_case(tmp_path, "converged"))
    assert result.warnings == []
    with warnings.catch_warnings(action="error"):
        result.predict([0, 0])


def test_released_distant_fit_keeps_its_status_and_predict_warns():
    audit = dcm.audit(RELEASED_DISTANT_FIT)
    assert (audit.finding, audit.complete) == (None, True)
    with pytest.warns(RuntimeWarning, match="NOT the batch fit"):
        dcm.fitted(RELEASED_DISTANT_FIT).predict([285])
