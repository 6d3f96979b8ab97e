"""Judges the steady-state error of a run: when it stops the run, and when it causes a warning."""

import math

from dcm.diffusion import format_1
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import DiffusionSummary

MAX_STEADY_STATE_FACTOR = 100.0
"""Relative to the source's `scale`. LMS exceeds it only within about 1% of its largest stable step."""
TRANSIENT_ROUNDS_PER_WEIGHT = 20
"""A least-squares rule overshoots by orders of magnitude until it has a few uncensored samples per weight."""


def compute_steady_state_limit(experiment: Experiment, stored_format: int) -> float:
    """Return the steady-state error above which the run has diverged, or infinity if there is no limit."""
    if stored_format == 1:
        return format_1.STEADY_STATE_LIMIT
    if experiment.attacks:  # the error under an attack is the result of the study
        return math.inf
    source = experiment.source
    if "step" not in experiment.arguments:
        is_transient = experiment.steady_state_start < TRANSIENT_ROUNDS_PER_WEIGHT * source.inputs
        # In a file, one row of high leverage can dominate the EMSE of a correct fit, so the verdict decides.
        if is_transient or isinstance(source, FileSource):
            return math.inf
    return MAX_STEADY_STATE_FACTOR * source.scale or math.inf


def list_error_warnings(experiment: Experiment, summary: DiffusionSummary) -> list[str]:
    """Warn of an error that is no lower than that of w = 0, and of failed trials."""
    keys = f"honest_{experiment.metric_name}_db", f"{experiment.metric_name}_db"
    levels = {key: level for key in keys if isinstance(level := summary.get(key), float)}
    if not levels or summary.get("converged"):
        return []
    warnings = []
    if zero_error := experiment.source.zero_estimate_error:
        zero_level = 10 * math.log10(zero_error)
        if key := next((key for key, level in levels.items() if level >= zero_level), None):
            warnings.append(
                f"{key} = {levels[key]:+.1f} is no better than the estimate w = 0, "
                f"which gives {zero_level:+.1f} dB"
            )
    if failed_count := summary.get("failed_trials"):
        warnings.append(
            f"{failed_count} of {summary.get('trials')} trials failed: "
            "their honest nodes ended with a larger error than they began with"
        )
    return warnings
