"""The `verdict_code` of a fit, and the `verdict` sentence for each code."""

from dcm.diffusion.experiment import Experiment
from dcm.diffusion.fitting.convergence import CONVERGENCE_TOLERANCE, find_bias_cause
from dcm.diffusion.fitting.findings import describe_findings
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import FitSummary, VerdictCode

MAX_RING_NODES = 8
"""Up to this many nodes, even a ring mixes too fast to limit convergence."""
MIN_ROWS_PER_WEIGHT = 2
"""With fewer uncensored rows per weight, the likelihood is so flat that it limits convergence."""


def classify_fit(experiment: Experiment, source: FileSource, is_converged: bool) -> VerdictCode:
    if is_converged:
        return "spoiled" if source.anomalies and not source.pools_fits else "converged"
    if bias_cause := find_bias_cause(experiment):
        return bias_cause
    if source.settings.passes:
        return "fixed-passes"
    return "outlier" if source.anomalies else "pass-limit"


def describe_verdict(summary: FitSummary, experiment: Experiment, source: FileSource) -> str:
    """Describe the `verdict_code` of `summary`, and its `findings`."""
    sentence = _describe_code(summary["verdict_code"], experiment, source)
    return f"{sentence}. {describe_findings(summary, source)}" if summary.get("findings") else sentence


def _describe_code(code: VerdictCode, experiment: Experiment, source: FileSource) -> str:
    biased = "NOT the batch fit, regardless of data.passes"
    match code:
        case "converged":
            return (
                f"converged: every honest node is within {CONVERGENCE_TOLERANCE} standard errors "
                "of the batch fit"
            )
        case "spoiled":
            return "NOT reliable: the nodes match the batch fit, but suspect rows spoil both"
        case "attacks":
            return f"{biased}: nodes are attacked"
        case "adapt-rule":
            return f'{biased}: adapt = "{experiment.estimator.adapt}" does not maximise the likelihood'
        case "forgetting":
            return f"{biased}: estimator.forgetting discounts earlier readings"
        case "combine-rule":
            return f'{biased}: combine = "{experiment.estimator.combine}" does not weight all rows equally'
        case "fixed-passes":
            return "NOT converged: remove data.passes to run until convergence"
        case "outlier":
            return "NOT converged, and stopped early because suspect rows spoil the fit"
        case "pass-limit":
            advice = _suggest_remedy(experiment, source)
            return f"NOT converged within the default limit on data.passes: {advice}"


def describe_gap(summary: FitSummary) -> str:
    """Return a parenthesis to append to the verdict, or nothing if `summary` has no `gap`."""
    return f" (gap: {summary['gap']:.3g} standard errors)" if "gap" in summary else ""


def _suggest_remedy(experiment: Experiment, source: FileSource) -> str:
    """Name the likeliest reason why a fit that tends to the batch fit has not reached it."""
    uncensored_count = source.row_counts["fitted"] - source.row_counts["censored"]
    if not source.settings.shuffle:
        return "set data.shuffle = true"
    if uncensored_count < MIN_ROWS_PER_WEIGHT * source.inputs:
        return (
            f"use fewer inputs or more rows, since {uncensored_count:,} uncensored rows barely determine "
            f"{source.inputs} weights"
        )
    advice = f"set data.passes above {experiment.rounds // source.rounds_per_pass:,}"
    if len(experiment.graph.names) > MAX_RING_NODES:
        return f"use fewer nodes or more edges, or {advice}"
    return advice
