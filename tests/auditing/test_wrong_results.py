"""Runs whose signatures are all valid, and whose numbers are wrong or rounded differently."""

import numpy as np
import pytest

import dcm
from dcm.messages.record_body import RecordBody
from dcm.znn import blending, computation, silencing
from dcm.znn.equation import Equation
from dcm.znn.metrics import ZnnMetrics
from tests.auditing.findings import locate_finding
from tests.support.runs import run_signed


def skew_weights(patch):
    weigh = blending.Blender._compute_weights

    def compute_skewed_weights(self, residuals):
        weights, scores = weigh(self, residuals)
        return ([0.0, 0.0, 1.0, 0.0] if self.state.round_number == 12 else weights), scores

    patch.setattr(blending.Blender, "_compute_weights", compute_skewed_weights)


def modify_body(**changes):
    def apply_fault(patch):
        rounds = iter(range(100))

        def create_modified_body(*fields):
            content = RecordBody(*fields)
            if next(rounds) != 12:
                return content
            return content._replace(**{key: change(getattr(content, key)) for key, change in changes.items()})

        patch.setattr(computation, "RecordBody", create_modified_body)

    return apply_fault


def skip_findings_check(patch):
    patch.setattr(computation.ZnnComputation, "verify_findings", lambda self, claim, stage: None)


def silence_too_early(patch):
    patch.setattr(silencing.MarkHistory, "is_over_threshold", lambda self, _: self.judged_count == 13)


@pytest.mark.parametrize(
    ("apply_fault", "attack", "rule"),
    [
        (skew_weights, None, "weights"),
        (modify_body(solution=lambda X: np.nextafter(X, 9)), None, "blend"),
        (modify_body(scores=lambda scores: scores / 2), None, "score"),
        (modify_body(marked=lambda _: ["w1.1"]), None, "mark"),
        (skip_findings_check, "frame", "mark"),
        (skip_findings_check, "lie", "step"),
        (silence_too_early, None, "silence"),
    ],
)
def test_a_wrong_record_with_a_valid_certificate_reaches_the_chain_and_fails_the_audit(
    apply_fault, attack, rule, tmp_path
):
    attacks = [{"kind": attack, "nodes": ["a2"], "start": 12}] if attack else []
    with pytest.MonkeyPatch.context() as patch:
        apply_fault(patch)
        result = run_signed(out=tmp_path / "run", rounds=15, attacks=attacks, aggregation__screen="verify")
    assert (result.summary["status"], result.summary["gas"] > 0) == ("complete", True)
    assert locate_finding(tmp_path / "run") == ("evidence/rounds.bin", 12, rule)


def test_the_holder_of_the_seal_cannot_improve_a_metric(tmp_path):
    get_summary_fields = ZnnMetrics.get_summary_fields
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ZnnMetrics,
            "get_summary_fields",
            lambda self: {**get_summary_fields(self), "mae": get_summary_fields(self)["mae"] * (1 - 1e-8)},
        )
        run_signed(out=tmp_path / "run", rounds=5)
    assert locate_finding(tmp_path / "run") == ("summary.json", None, "reported")


@pytest.mark.parametrize("model", ["znn1", "znn4", "znn5"])
def test_an_auditor_whose_machine_rounds_differently_agrees(model, tmp_path, monkeypatch):
    groups = [{"model": model}, {"model": "znn2"}]
    attacks = [{"kind": "stealth", "nodes": [f"w1.{n}"], "size": size} for n, size in ((1, 1.0), (2, 16.01))]
    run_signed(out=tmp_path / "run", rounds=15, groups=groups, attacks=attacks, aggregation__screen="verify")
    sample = Equation.get_sample

    def get_perturbed_sample(self, k):
        exact = sample(self, k)
        return exact._replace(P=np.nextafter(exact.P, 9), dQ=np.nextafter(exact.dQ, -9))

    monkeypatch.setattr(Equation, "get_sample", get_perturbed_sample)
    error = Equation.compute_error
    monkeypatch.setattr(Equation, "compute_error", lambda self, k, X: error(self, k, X) + 1e-15)
    assert dcm.audit(tmp_path / "run").complete
