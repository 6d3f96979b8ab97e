import os
import threading

import pytest
from fault_injection import directory_mutations

import dcm
from dcm.auditing import parallel_replay
from tests.auditing.evidence_edits import invalidate_report_signature
from tests.auditing.findings import locate_finding


@pytest.fixture(autouse=True)
def child_ids(monkeypatch):
    """Divides the 14 rounds into four segments, and checks that no child is left."""
    process_ids, fork_verifier = [], parallel_replay._fork_verifier

    def record_fork(segment):
        process_ids.append(fork_verifier(segment))
        return process_ids[-1]

    monkeypatch.setattr(parallel_replay, "SEGMENT_BYTES", 1)
    monkeypatch.setattr(parallel_replay, "_fork_verifier", record_fork)
    yield process_ids
    for process_id in process_ids:
        with pytest.raises(ChildProcessError):
            os.waitpid(process_id, os.WNOHANG)


def test_the_result_does_not_depend_on_the_core_count(original_directory, child_ids):
    expected = dcm.audit(original_directory, threads=1)
    assert (expected.complete, child_ids) == (True, [])
    assert [dcm.audit(original_directory, threads=count) for count in (2, 9)] == [expected] * 2
    assert len(child_ids) == 8


@pytest.mark.parametrize("round_number", [0, 3, 4, 13])
def test_an_invalid_signature_is_found_in_any_segment(run_directory, round_number):
    invalidate_report_signature(run_directory, round_number)
    assert locate_finding(run_directory, threads=2) == ("evidence/rounds.bin", round_number, "signature")


@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_child_that_exits_early_has_verified_nothing(run_directory, monkeypatch, exit_code):
    monkeypatch.setattr("gc.disable", lambda: os._exit(exit_code))
    assert dcm.audit(run_directory, threads=2).complete
    invalidate_report_signature(run_directory, 9)
    assert locate_finding(run_directory, threads=2) == ("evidence/rounds.bin", 9, "signature")


def test_a_blocked_child_times_out_and_has_verified_nothing(run_directory, monkeypatch):
    parent_id, replay_rounds = os.getpid(), parallel_replay.replay_rounds

    def block_in_child(*arguments, **options):
        if os.getpid() != parent_id:
            threading.Event().wait()
        return replay_rounds(*arguments, **options)

    monkeypatch.setattr(parallel_replay, "CHILD_ROUND_TIMEOUT", 0.05)
    monkeypatch.setattr(parallel_replay, "replay_rounds", block_in_child)
    invalidate_report_signature(run_directory, 9)
    assert locate_finding(run_directory, threads=2) == ("evidence/rounds.bin", 9, "signature")


def test_no_random_change_is_accepted(original_directory):
    outcomes = [directory_mutations.run_tampering_trial(original_directory, seed) for seed in range(100, 115)]
    assert [str(outcome) for outcome in outcomes if not outcome.is_detected] == []
