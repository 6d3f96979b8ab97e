"""The gap between the nodes' fit and the batch fit, and the stopping rule of a run without `data.passes`."""

import math

import numpy as np

from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import BiasCause
from dcm.numerics.array_types import BoolArray, FloatArray

CONVERGENCE_TOLERANCE = 0.02
"""In standard errors. It applies to every coefficient and to sigma, at every honest node."""
STALL_RATIO = 0.95
"""A doubling of the passes has stalled if it leaves at least this fraction of the smallest gap so far."""
MAX_STALLS = 2
SPOILED_TRAFFIC_BUDGET = 10**8
"""The numbers that a spoiled fit may send, in a second or two. An outlier can delay convergence for hours."""
TRANSIENT_ROUNDS_PER_WEIGHT = 100  # before these, a gap does not indicate the steady state


def compute_gaps(source: FileSource, estimates: FloatArray, is_honest: BoolArray) -> FloatArray:
    """Return the largest gap of any honest node, in standard errors, for each weight and then any sigma."""
    batch_fit, size = source.batch_fit, source.inputs
    gaps = abs(estimates[:, :size] - batch_fit.weights) / batch_fit.standard_errors
    # A node that fits alone estimates its own sigma, which is not comparable with the batch fit's common one.
    if not source.pools_fits:
        sigma_differences = abs(estimates[:, size : size + 1] - batch_fit.sigmas[:, None])
        gaps = np.hstack([gaps, sigma_differences / batch_fit.sigma_errors[:, None]])
    return np.asarray(gaps[is_honest].max(axis=0))


def find_bias_cause(experiment: Experiment) -> BiasCause | None:
    """Return why the nodes do not converge to the batch fit, or None if they do."""
    estimator, peer_counts = experiment.estimator, experiment.graph.peer_counts
    if experiment.attacks:
        return "attacks"
    if estimator.adapt != "tobit-newton":
        return "adapt-rule"
    if experiment.arguments.get("forgetting"):
        return "forgetting"
    is_doubly_stochastic = (
        estimator.combine == "metropolis"
        or (estimator.combine == "uniform" and peer_counts.min() == peer_counts.max())
        or len(peer_counts) == 1
    )
    return None if is_doubly_stochastic else "combine-rule"


def run_until_converged(experiment: Experiment, source: FileSource, trial: Trial, min_rounds: int) -> int:
    """Run whole passes until the fit converges, stalls or reaches `experiment.rounds`. Return the rounds."""
    is_biased, pass_length = find_bias_cause(experiment) is not None, source.rounds_per_pass
    attack_onset = max((attack.start + attack.ramp + 1 for attack in experiment.attacks), default=0)
    transient_rounds = TRANSIENT_ROUNDS_PER_WEIGHT * source.inputs if is_biased else 0
    pass_count = math.ceil(max(min_rounds, 2 * attack_onset, transient_rounds, 1) / pass_length)
    max_rounds = experiment.rounds
    if source.anomalies and not is_biased:
        max_pass_count = SPOILED_TRAFFIC_BUDGET // (pass_length * experiment.round_traffic)
        max_rounds = min(max_rounds, max(pass_count, max_pass_count) * pass_length)
    smallest_gap, stall_count = math.inf, 0
    while True:
        round_count = min(pass_count * pass_length, max_rounds)
        trial.run_until(round_count)
        gap = compute_gaps(source, trial.arrays.estimates, trial.accumulator.honest).max()
        stall_count = 0 if gap < STALL_RATIO * smallest_gap else stall_count + 1
        smallest_gap = min(smallest_gap, gap)
        has_stalled = is_biased and stall_count == MAX_STALLS
        if gap <= CONVERGENCE_TOLERANCE or math.isnan(gap) or has_stalled or round_count == max_rounds:
            return round_count
        pass_count += pass_count if is_biased else 1 + pass_count // 4
