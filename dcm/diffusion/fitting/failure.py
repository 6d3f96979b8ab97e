"""Decides whether a fit that has not converged ends its run with an error."""

import math

import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.diffusion.fitting.verdict import describe_verdict
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import FitSummary
from dcm.regression.terms import predict_latent

MAX_MODEL_GAP = 3.0
"""In standard errors of a coefficient or of sigma. A smaller difference is within sampling error."""
MAX_MODEL_DISTANCE = 0.2
"""In sigmas. Predictions that are this far off have a 2% larger root mean square error."""


def find_failure_reason(experiment: Experiment, summary: FitSummary, stored_format: int) -> str | None:
    """Return why the fit in `summary` is a failure, or None if it is none or `summary` has no fit.

    Attacks, `forgetting` and `data.passes` ask for something other than the batch fit, so they never fail.
    """
    code, source = summary.get("verdict_code"), experiment.source
    if code is None or not isinstance(source, FileSource):
        return None
    verdict = describe_verdict(summary, experiment, source)
    if code in ("pass-limit", "outlier"):
        return verdict
    is_wrong_rule = code in ("adapt-rule", "combine-rule") and not source.settings.passes
    if not is_wrong_rule or stored_format == 1:
        return None
    gap, distance = _measure_model_difference(source, summary)
    if gap <= MAX_MODEL_GAP or distance <= MAX_MODEL_DISTANCE:
        return None
    return (
        f"{verdict}, and its model is {gap:.3g} standard errors and {distance:.3g} sigmas away: remove "
        "estimator.adapt and estimator.combine, or set data.passes to study this rule"
    )


def _measure_model_difference(source: FileSource, summary: FitSummary) -> tuple[float, float]:
    """Return how far the honest nodes' mean model is from the batch fit, in standard errors and in sigmas.

    The audit derives the run's status from these, so they are summed in the same order on every machine.
    """
    batch_fit, batch = source.batch_fit, summary["batch"]
    differences = np.array(list(summary["coefficients"].values())) - batch_fit.weights
    gap = float((abs(differences) / batch_fit.standard_errors).max())
    offsets = predict_latent(source.training_rows.regressors, differences)
    distance = math.sqrt(np.cumsum(offsets * offsets)[-1] / len(offsets))
    if summary["sigma"] is not None and not source.pools_fits:
        sigma_difference = abs(summary["sigma"] - batch["sigma"])
        gap = max(gap, sigma_difference / float(np.median(batch_fit.sigma_errors)))
        distance = max(distance, sigma_difference)
    return gap, distance / batch["sigma"]
