import signal
import threading
from itertools import pairwise

import pytest

from dcm.diffusion.engine.monte_carlo import run_trials
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.workload import DiffusionWorkload
from tests.diffusion.file_fixtures import generate_readings, load_file_scenario
from tests.diffusion.fixtures import build_experiment

# Every node refits a large sphere in every round, so one block of rounds would take minutes.
HEAVY = {
    "topology": {"shape": "complete", "nodes": 20},
    "data": {},
    "attacks": [],
    "estimator": {"combine": "wsvdd", "window": 100, "gamma": 1e6, "slack": 0},
    "rounds": 100_000,
}


def join_new_threads(old_threads):
    for thread in set(threading.enumerate()) - set(old_threads):
        thread.join()


@pytest.mark.parametrize("thread_count", [1, 2])
def test_interrupt_ends_the_threads_within_a_block(thread_count):
    def interrupt(done, total):
        if done:
            signal.raise_signal(signal.SIGINT)

    experiment, old_threads = build_experiment(HEAVY), threading.enumerate()
    trial = Trial(experiment, 0)
    with pytest.raises(KeyboardInterrupt):
        run_trials(experiment, 9, threads=thread_count, first_trial=trial, progress=interrupt)
    join_new_threads(old_threads)
    assert 0 < trial.completed_rounds < trial.inputs.next_round == trial.inputs.rounds_per_block


def test_cancelled_round_calls_no_further_rule():
    trial = Trial(build_experiment(HEAVY), 0)
    trial.arrays.is_cancelled[0] = True
    trial.run_block(trial.inputs.generate_block(1))
    assert (trial.completed_rounds, trial.arrays.retrains.sum()) == (0, 0)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_progress_counts_the_rounds_of_all_trials(thread_count):
    reports = []
    run_trials(
        build_experiment(rounds=50), 8, threads=thread_count, progress=lambda *report: reports.append(report)
    )
    assert len(reports) >= 8
    assert reports[-1] == (400, 400)
    assert all(earlier <= later for earlier, later in pairwise(reports))


def test_fit_reports_progress_before_it_has_converged(tmp_path):
    reports, workload = [], DiffusionWorkload(load_file_scenario(tmp_path, generate_readings(100), {}))
    rows = list(
        workload.create_metrics(is_audit=True).compute_final_rows(1, lambda *report: reports.append(report))
    )
    assert reports[0][0] < len(rows)
    assert reports[-1] == (len(rows), len(rows))
