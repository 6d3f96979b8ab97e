"""The stored sentences are only sealed, so readers must derive them from the audited fields."""

import json

import pytest

import dcm
from dcm.diffusion import metrics
from dcm.diffusion.summary_text import describe_unsigned
from tests.diffusion.file_fixtures import load_signed_fit

FORGED_SENTENCES = {"unsigned": "nothing", "verdict": "converged: forged sentence"}


@pytest.fixture(scope="module")
def forged_run(tmp_path_factory):
    """A run that has not converged and is partly unsigned, sealed with sentences that deny both."""
    directory = tmp_path_factory.mktemp("forged")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "derive_sentences", lambda experiment, summary: FORGED_SENTENCES)
        return dcm.run(load_signed_fit(directory, {"data.passes": 1}), directory / "run")


@pytest.mark.parametrize(
    ("signed_rounds", "trial_count", "expected"),
    [
        (0, 3, "everything"),
        (60, 1, "nothing"),
        (60, 2, "trial 2"),
        (30, 1, "rounds 30 to 59 of trial 1"),
        (30, 3, "rounds 30 to 59 of trial 1, and trials 2 to 3"),
    ],
)
def test_unsigned_ranges(signed_rounds, trial_count, expected):
    assert describe_unsigned(signed_rounds, 60, trial_count) == expected


def test_audit_states_that_it_does_not_compare_the_sentences(forged_run):
    assert json.loads((forged_run.path / "summary.json").read_text()).items() >= FORGED_SENTENCES.items()
    audit = dcm.audit(forged_run.path)
    assert (audit.finding, audit.complete) == (None, True)
    assert any('wording of "unsigned" and "verdict"' in note for note in audit.not_checked)
    assert any("Signatures on rounds 14 to" in note for note in audit.not_checked)


def test_predict_warning_ignores_the_stored_sentence(forged_run):
    with pytest.warns(RuntimeWarning, match="this model is NOT converged"):
        dcm.fitted(forged_run.path).predict([0, 0])


def test_report_and_show_ignore_the_stored_sentences(forged_run, dcm_command):
    dcm.report(forged_run.path)
    page = (forged_run.path / "report.html").read_text("utf-8")
    assert "NOT converged" in page
    assert "rounds 14 to" in page
    status, output = dcm_command("show", forged_run.path)
    assert status == 0
    assert "forged sentence" not in page + output


@pytest.mark.parametrize(
    "changes",
    [
        {"verdict_code": "unknown"},
        {"verdict_code": None},
        {"converged": "yes"},
        {"coefficients": {"other": 1.0}},
        {"batch": {}},
        {"sigma": [1]},
    ],
)
def test_malformed_summary_gives_no_table_and_no_model(forged_run, changes):
    summary = {key: value for key, value in (forged_run.summary | changes).items() if value is not None}
    assert forged_run.scenario.tabulate_summary(summary) is None
    with pytest.raises(dcm.InputError, match="has no model"):
        forged_run.scenario.create_fitted_model(summary)
