import json
import shutil
from pathlib import Path

import pytest

import dcm
from dcm.diffusion import format_1
from dcm.runs.stored_run import StoredRun
from tests.diffusion.fitting.verdict_cases import load_verdict_case
from tests.diffusion.fixtures import build_experiment

RELEASED_FIT = Path(__file__).parents[1] / "runs" / "formats" / "1" / "fit"

BIASED = "NOT the batch fit, and more passes will not make it so: "
PASS_LIMIT = "NOT converged in the most passes that a run makes unasked: "


@pytest.mark.parametrize(
    ("code", "overrides", "sentence"),
    [
        ("converged", {}, "converged: every honest node is within 0.02 standard errors of the batch fit"),
        ("attacks", {}, BIASED + "nodes are attacked"),
        ("adapt-rule", {}, BIASED + "lms does not maximise the likelihood"),
        ("forgetting", {}, BIASED + "forgetting keeps only the latest readings"),
        ("combine-rule", {}, BIASED + 'combine = "none" does not weigh all rows alike'),
        ("fixed-passes", {}, "NOT converged: leave data.passes out, to run until it has"),
        ("pass-limit", {}, PASS_LIMIT + "use fewer nodes, or link them more densely"),
        (
            "outlier",
            {"data.shuffle": False},
            PASS_LIMIT + "check the reading 9999 of node n3, or set data.shuffle = true",
        ),
    ],
)
def test_verdict_has_the_released_wording(code, overrides, sentence, tmp_path):
    experiment = load_verdict_case(tmp_path, code, overrides).experiment
    stored = {"converged": code == "converged", "verdict": sentence}
    assert format_1.upgrade_summary(experiment, stored)["verdict_code"] == code
    fields = {"converged": code == "converged", "verdict_code": code.replace("outlier", "pass-limit")}
    assert format_1.downgrade_summary(experiment, fields) == stored


@pytest.mark.parametrize(
    ("signed_rounds", "trial_count", "sentence"),
    [
        (0, 1, "everything"),
        (60, 1, "nothing"),
        (60, 2, "trial 2"),
        (30, 3, "rounds 30 to 59 of trial 1, and trials 2 to 3"),
    ],
)
def test_unsigned_counts_the_planned_rounds_after_divergence(signed_rounds, trial_count, sentence):
    fields = {"rounds": 10, "signed_rounds": signed_rounds, "trials": trial_count}
    assert format_1.downgrade_summary(build_experiment(rounds=60), fields)["unsigned"] == sentence


def test_released_fit_is_described_and_its_sentences_are_audited():
    run = StoredRun(RELEASED_FIT)
    assert run.scenario.tabulate_summary(run.summary).note.startswith("converged")
    assert dcm.fitted(RELEASED_FIT).warning is None
    assert not any("wording" in note for note in dcm.audit(RELEASED_FIT).not_checked)


@pytest.mark.parametrize("key", ["verdict", "unsigned"])
def test_changed_sentence_is_a_finding(key, tmp_path):
    summary_path = shutil.copytree(RELEASED_FIT, tmp_path / "run") / "summary.json"
    summary_path.write_text(json.dumps(json.loads(summary_path.read_text()) | {key: "nothing"}))
    finding = dcm.audit(tmp_path / "run").finding
    assert (finding.rule, finding.detail.split()[0]) == ("reported", key)
