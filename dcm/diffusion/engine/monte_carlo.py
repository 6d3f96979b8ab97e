"""Runs many trials on threads. Results are summed in trial order, so the thread count changes no bit."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dcm.diffusion.engine.arrays import REJECTED_COUNT, UNPOLLED_COUNT
from dcm.diffusion.engine.background import BackgroundExecutor, wait_for_result
from dcm.diffusion.engine.trial import ProgressCallback, Trial
from dcm.diffusion.experiment import Experiment
from dcm.numerics.array_types import FloatArray

DIVERGENCE_FACTOR = 1e12  # relative to the initial error
SETTLING_MARGIN_DB = 3.0


@dataclass(frozen=True)
class TrialStatistics:
    """Means over the trials. If a trial diverged, the curves end before the first round in which one did."""

    metric_name: str  # "msd" or "emse"
    error: FloatArray  # per round: the squared error, averaged over all nodes
    honest_error: FloatArray  # the same, averaged over the nodes that were not attacked
    steady_state_start: int
    first_estimates: FloatArray  # per node: the final estimate of trial 1
    steady_estimates: FloatArray  # per node: the mean estimate in the steady state
    attacked_share: FloatArray  # per node: the fraction of trials in which it was attacked
    rejected_share: FloatArray  # per node: the fraction of its polled messages that were rejected
    retrains: FloatArray  # per node
    load: float  # the fraction of intra-cluster messages that were polled
    failed_trials: int  # trials that diverged, or whose steady-state error exceeds the initial error
    divergence: str | None  # the error message

    def compute_summary(self) -> dict[str, Any]:
        level_db = self._compute_steady_state_db(self.error)
        settled_round = (
            None if level_db is None else self.find_first_round_below(level_db + SETTLING_MARGIN_DB)
        )
        return {
            f"{self.metric_name}_db": level_db,
            f"honest_{self.metric_name}_db": self._compute_steady_state_db(self.honest_error),
            "settled_round": settled_round,
            "retrains": float(self.retrains.mean()),
            "load": self.load,
            "failed_trials": self.failed_trials,
        }

    def find_first_round_below(self, level_db: float) -> int | None:
        rounds_below = np.flatnonzero(convert_to_decibels(self.error) < level_db)
        return int(rounds_below[0]) if len(rounds_below) else None

    def _compute_steady_state_db(self, curve: FloatArray) -> float | None:
        if self.divergence:
            return None
        return float(convert_to_decibels(curve[self.steady_state_start :].mean()))


def convert_to_decibels(power: Any) -> FloatArray:
    """Zero maps to the level of the smallest normal float, because JSON cannot represent infinity."""
    level: FloatArray = 10 * np.log10(np.maximum(power, np.finfo(np.float64).tiny))
    return level


def run_trials(
    experiment: Experiment,
    trial_count: int = 1,
    *,
    threads: int = 1,
    first_trial: Trial | None = None,
    progress: ProgressCallback | None = None,
    steady_state_limit: float = math.inf,
) -> TrialStatistics:
    """Run the trials and average them.

    `first_trial` continues a trial 1 that has already started. `progress` counts the rounds of all trials.
    The run has diverged if the honest nodes' mean steady-state error exceeds `steady_state_limit`.
    """
    first_trial, thread_count = first_trial or Trial(experiment, 0), min(threads, trial_count)
    with BackgroundExecutor(thread_count, first_trial.arrays.is_cancelled) as executor:
        trials = _iterate_finished_trials(experiment, trial_count, executor, first_trial, progress)
        return _average_trials(experiment, trial_count, trials, steady_state_limit)


def _average_trials(
    experiment: Experiment, trial_count: int, trials: Iterable[Trial], steady_state_limit: float
) -> TrialStatistics:
    node_count, senders = len(experiment.graph.names), experiment.graph.links[1]
    errors = np.zeros((experiment.rounds, 2))  # of all nodes, and of the honest nodes
    link_polls, link_rejections = np.zeros(len(senders)), np.zeros(len(senders))
    steady_state_sum = np.zeros((node_count, experiment.lengths.estimate))
    attacked_counts, retrains = np.zeros(node_count), np.zeros(node_count)
    stop_round, diverged_count, failed_count = experiment.rounds, 0, 0
    above_limit_count = 0
    initial_error = experiment.source.scale or math.inf
    for trial_index, trial in enumerate(trials):
        trial_errors = trial.accumulator.errors / np.array([node_count, trial.accumulator.honest.sum()])
        is_bounded = (trial_errors[:, 1] <= DIVERGENCE_FACTOR * initial_error) & np.isfinite(
            trial_errors[:, 0]
        )
        if is_bounded.all():
            steady_state_sum += trial.accumulator.steady_state_sum
            steady_state_error = trial_errors[experiment.steady_state_start :, 1].mean()
            failed_count += bool(steady_state_error > initial_error)
            above_limit_count += bool(steady_state_error > steady_state_limit)
        else:
            stop_round = min(stop_round, int(is_bounded.argmin()))
            diverged_count += 1
            failed_count += 1
        if trial_index == 0:
            first_estimates = trial.arrays.estimates
        errors[:stop_round] += trial_errors[:stop_round]
        link_polls += experiment.rounds - trial.arrays.link_counters[:, UNPOLLED_COUNT]
        link_rejections += trial.arrays.link_counters[:, REJECTED_COUNT]
        attacked_counts += ~trial.accumulator.honest
        retrains += trial.arrays.retrains
    if above_limit_count and not diverged_count:
        honest_error = errors[:, 1] / trial_count
        if honest_error[experiment.steady_state_start :].mean() > steady_state_limit:
            stop_round, diverged_count = int((honest_error > steady_state_limit).argmax()), above_limit_count
    is_peer_link = experiment.is_peer_link
    polled_counts, rejected_counts = (
        np.bincount(senders[is_peer_link], counts[is_peer_link], node_count)
        for counts in (link_polls, link_rejections)
    )
    steady_state_rounds = experiment.rounds - experiment.steady_state_start
    return TrialStatistics(
        metric_name=experiment.metric_name,
        error=errors[:stop_round, 0] / trial_count,
        honest_error=errors[:stop_round, 1] / trial_count,
        steady_state_start=experiment.steady_state_start,
        first_estimates=first_estimates,
        steady_estimates=steady_state_sum / (max(1, trial_count - diverged_count) * steady_state_rounds),
        attacked_share=attacked_counts / trial_count,
        rejected_share=rejected_counts / np.maximum(polled_counts, 1),
        retrains=retrains / trial_count,
        load=float(polled_counts.sum() / max(1, int(is_peer_link.sum()) * experiment.rounds * trial_count)),
        failed_trials=failed_count,
        divergence=(
            _describe_divergence(experiment, diverged_count, trial_count, stop_round)
            if diverged_count
            else None
        ),
    )


def _describe_divergence(
    experiment: Experiment, diverged_count: int, trial_count: int, first_round: int
) -> str:
    remedies = []
    if "step" in experiment.arguments:
        remedies.append(f"lower estimator.step from {experiment.arguments['step']:g}")
    if experiment.attacks:
        remedies.append("set estimator.combine to a rule that is resilient to the attack")
    advice = f": {', or '.join(remedies)}" if remedies else ""
    return f"{diverged_count} of {trial_count} trials diverged, the first in round {first_round}{advice}"


def _iterate_finished_trials(
    experiment: Experiment,
    trial_count: int,
    executor: BackgroundExecutor,
    first_trial: Trial,
    progress: ProgressCallback | None,
) -> Iterator[Trial]:
    """Yield the trials in order. One is pending at a time, or with several threads two per thread and one."""
    lookahead = 2 * executor.thread_count if executor.thread_count > 1 else 0
    pending: deque[Future[Trial]] = deque()
    started_trials = {0: first_trial}  # by index, until they are yielded
    yielded_count = 0

    def finish_trial(trial_index: int) -> Trial:
        trial = started_trials[trial_index] = Trial(experiment, trial_index) if trial_index else first_trial
        trial.arrays = trial.arrays._replace(is_cancelled=first_trial.arrays.is_cancelled)
        trial.run_blocks(experiment.rounds)
        return trial

    def report_progress() -> None:
        if progress:
            pending_rounds = sum(trial.completed_rounds for trial in started_trials.copy().values())
            progress(yielded_count * experiment.rounds + pending_rounds, trial_count * experiment.rounds)

    while yielded_count < trial_count:
        while (next_index := yielded_count + len(pending)) < trial_count and len(pending) <= lookahead:
            pending.append(executor.submit(partial(finish_trial, next_index)))
        yield wait_for_result(pending.popleft(), report_progress)
        del started_trials[yielded_count]
        yielded_count += 1
