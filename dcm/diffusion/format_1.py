"""What only a format 1 run directory needs.

Its summary has no `verdict_code`. Its audit instead compares the sentences `verdict` and `unsigned` exactly,
so the wording in this module must never change.

Its fits also differ in three rules, which `stored_format` turns off where they apply: tobit-newton solves its
system every round, the pass limit does not grow with the weights, and a distant fit is not a failure.
They have no findings, confidence intervals or p-values, and their standard errors are never clustered.
"""

import math
from typing import NamedTuple

import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.diffusion.fitting.verdict import classify_fit
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import DiffusionSummary

STEADY_STATE_LIMIT = math.inf
"""A format 1 run is complete at any steady-state error, unless a trial exceeded DIVERGENCE_FACTOR."""

_OUTLIER_THRESHOLD = 10  # in sigmas

_BIASED = "NOT the batch fit, and more passes will not make it so: "
_PASS_LIMIT = "NOT converged in the most passes that a run makes unasked: "
_VERDICT_TEMPLATES: dict[str, str] = {
    "converged": "converged: every honest node is within 0.02 standard errors of the batch fit",
    "attacks": _BIASED + "nodes are attacked",
    "adapt-rule": _BIASED + "{adapt} does not maximise the likelihood",
    "forgetting": _BIASED + "forgetting keeps only the latest readings",
    "combine-rule": _BIASED + 'combine = "{combine}" does not weigh all rows alike',
    "fixed-passes": "NOT converged: leave data.passes out, to run until it has",
    "pass-limit": _PASS_LIMIT + "{advice}",
    "outlier": _PASS_LIMIT
    + "check the reading {residual.reading:g} of node {residual.node_name}, or {advice}",
}


class _Residual(NamedTuple):
    magnitude: float  # in sigmas
    reading: float
    node_name: str


def upgrade_summary(experiment: Experiment, summary: DiffusionSummary) -> DiffusionSummary:
    """Add `verdict_code` to a format 1 summary. It is derived from `converged`, not from the sentence."""
    if "converged" not in summary or not isinstance(experiment.source, FileSource):
        return summary
    return {**summary, "verdict_code": classify_fit(experiment, experiment.source, summary["converged"])}


def downgrade_summary(experiment: Experiment, summary: DiffusionSummary) -> DiffusionSummary:
    """Return the fields that format 1 stored in place of the codes and numbers of `summary`."""
    fields = summary.copy()
    if "trials" in fields:
        # Format 1 counts the planned rounds, which exceed `rounds` if a trial diverged.
        fields["unsigned"] = _format_unsigned(fields["signed_rounds"], experiment.rounds, fields["trials"])
    if "batch" in fields:
        fields["batch"] = batch = fields["batch"].copy()
        del batch["confidence_intervals"], batch["p_values"], batch["time_clusters"]
    if code := fields.pop("verdict_code", None):
        source = experiment.source
        assert isinstance(source, FileSource)
        residual = _find_largest_residual(source)
        is_outlier = code == "pass-limit" and residual.magnitude > _OUTLIER_THRESHOLD
        fields["verdict"] = _VERDICT_TEMPLATES["outlier" if is_outlier else code].format(
            adapt=experiment.estimator.adapt,
            combine=experiment.estimator.combine,
            residual=residual,
            advice=(
                "use fewer nodes, or link them more densely"
                if source.settings.shuffle
                else "set data.shuffle = true"
            ),
        )
    return fields


def _find_largest_residual(source: FileSource) -> _Residual:
    """Find the uncensored training row that is furthest from the prediction of the batch fit."""
    rows = source.training_rows
    residuals = abs(rows.values - source.batch_predictions) / source.batch_fit.sigmas[rows.nodes]
    residuals = np.where(rows.is_uncensored, residuals, 0)
    row = residuals.argmax()
    return _Residual(float(residuals[row]), float(rows.values[row]), source.node_names[rows.nodes[row]])


def _format_unsigned(signed_rounds: int, round_count: int, trial_count: int) -> str:
    rounds = f"rounds {signed_rounds} to {round_count - 1} of trial 1" if signed_rounds < round_count else ""
    trials = {1: "", 2: "trial 2"}.get(trial_count, f"trials 2 to {trial_count}")
    return (", and ".join(filter(None, (rounds, trials))) or "nothing") if signed_rounds else "everything"
