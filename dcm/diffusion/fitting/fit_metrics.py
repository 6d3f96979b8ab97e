"""The summary fields that compare the nodes' fit with the batch fit."""

import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.diffusion.fitting.convergence import CONVERGENCE_TOLERANCE, compute_gaps
from dcm.diffusion.fitting.findings import list_findings
from dcm.diffusion.fitting.verdict import classify_fit
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import BatchFitSummary, FitSummary
from dcm.numerics.array_types import BoolArray, FloatArray
from dcm.regression.terms import predict_latent
from dcm.regression.tobit_likelihood import compute_expected_reading, compute_log_likelihoods


def compute_fit_metrics(
    experiment: Experiment, source: FileSource, estimates: FloatArray, is_honest: BoolArray
) -> FitSummary:
    """`coefficients` and `sigma` are means over the honest nodes, and each gap is a maximum over them."""
    batch_fit, size, has_sigma = source.batch_fit, source.inputs, experiment.has_sigma
    estimates = estimates[:, : size + has_sigma]
    mean_estimate, gaps = estimates[is_honest].mean(axis=0), compute_gaps(source, estimates, is_honest)
    inference = source.inference
    is_converged = bool(gaps.max() <= CONVERGENCE_TOLERANCE)

    def map_terms(values: FloatArray) -> dict[str, float]:
        return dict(zip(source.terms, values[:size].tolist(), strict=True))

    fields = FitSummary(
        passes=experiment.rounds // source.rounds_per_pass,
        rows=source.row_counts,
        converged=is_converged,
        verdict_code=classify_fit(experiment, source, is_converged),
        gap=float(gaps.max()),
        prediction_gap=_compute_prediction_gap(source, estimates[is_honest, :size]),
        coefficients=map_terms(mean_estimate),
        sigma=float(mean_estimate[size]) if has_sigma else None,
        batch=BatchFitSummary(
            coefficients=map_terms(batch_fit.weights),
            standard_errors=map_terms(inference.standard_errors),
            confidence_intervals=dict(
                zip(source.terms, inference.confidence_intervals.tolist(), strict=True)
            ),
            p_values=map_terms(inference.p_values),
            time_clusters=inference.cluster_count,
            gaps=map_terms(gaps),
            sigma=float(batch_fit.sigmas[is_honest].mean()),
            sigma_standard_error=float(inference.sigma_errors[is_honest].mean()),
            sigma_gap=float(gaps[size]) if len(gaps) > size else None,
            log_likelihood=float(batch_fit.log_likelihood),
        ),
    )
    if inference.cluster_count:
        fields["batch"]["independent_standard_errors"] = map_terms(batch_fit.standard_errors)
    if source.anomalies:
        fields["rows"] = source.row_counts | {
            "suspect": sum(len(anomaly.rows) for anomaly in source.anomalies)
        }
        fields["findings"] = list_findings(source)
    if source.settings.holdout:
        sigmas = np.where(is_honest, estimates[:, size], mean_estimate[size]) if has_sigma else None
        batch_scores = _score_holdout(source, batch_fit.weights, batch_fit.sigmas)
        fields["holdout"] = _score_holdout(source, mean_estimate[:size], sigmas) | {
            f"batch_{name}": score for name, score in batch_scores.items()
        }
    return fields


def _compute_prediction_gap(source: FileSource, weights: FloatArray) -> float:
    """Return the largest RMS distance of a node's predictions from the batch fit's, in units of sigma."""
    u, batch_fit = source.training_rows.regressors, source.batch_fit
    # The QR factor of the rows replaces u'u, whose rounding error would exceed a small distance.
    triangular_factor = np.transpose(np.linalg.qr(u, mode="r"))
    distances = np.linalg.norm((weights - batch_fit.weights) @ triangular_factor, axis=1)
    return float(distances.max() / np.sqrt(len(u)) / batch_fit.sigmas.mean())


def _score_holdout(
    source: FileSource, weights: FloatArray, sigmas: FloatArray | None
) -> dict[str, float | None]:
    """Return the RMSE of the expected reading and the mean log-likelihood on the held-out rows."""
    rows, limits = source.holdout_rows, source.holdout_limits
    mean, log_likelihood = predict_latent(rows.regressors, weights), None
    expected = mean.clip(*limits)
    if sigmas is not None and sigmas.min() > 0:
        expected = compute_expected_reading(mean, sigmas[rows.nodes], *limits)
        log_likelihood = float(compute_log_likelihoods(rows, mean, sigmas[rows.nodes]).mean())
    return {"rmse": float(np.sqrt(np.mean((rows.values - expected) ** 2))), "log_likelihood": log_likelihood}
