import os
import threading

import pytest
from fault_injection import process_termination

import dcm
from dcm.diffusion.metrics import DiffusionMetrics
from tests.auditing.findings import locate_finding, replace_in_file


def test_every_prefix_that_a_kill_can_leave_is_sound_and_incomplete(tmp_path):
    out = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        dcm.run(dcm.load("paper", {"signature": "ed25519"}), out, progress=interrupt_after(3))
    assert dcm.audit(out).rounds_on_ledger == 3
    # In the reverse of the order in which they are written.
    for name, byte_count, rounds in [
        ("ledger/blocks.bin", 9, 3),
        ("rounds.csv", 9, 3),
        ("evidence/rounds.bin", 9, 2),
    ]:
        if name.startswith("evidence"):
            replace_in_file(out / "rounds.csv", r"(?m)^2,.*", "")
        os.truncate(out / name, (out / name).stat().st_size - byte_count)
        audit = dcm.audit(out)
        assert (audit.sound, audit.complete, audit.rounds) == (True, False, rounds)


@pytest.mark.parametrize(("mode", "seed"), [("kill", 0), ("kill", 1), ("interrupt", 3), ("full disk", 4)])
def test_a_terminated_process_loses_no_reported_round(mode, seed):
    reported, audited = process_termination.run_termination_trial(seed, mode)
    assert 0 < reported <= audited < process_termination.ROUND_COUNT


@pytest.mark.parametrize("tail", ["0,0.0,0.0", "0,0.0,0.0\r1,0.035,0.0\r", "7"])
def test_a_truncated_last_line_must_be_a_prefix_of_the_expected_line(tail, tmp_path):
    with (
        dcm.deploy(dcm.load("paper", {"ledger": "none"}), out := tmp_path / "run") as deployment,
        pytest.raises(ZeroDivisionError),
    ):
        deployment.run(progress=lambda done, total: 1 / (3 - done))
    (out / "rounds.csv").write_bytes((out / "rounds.csv").read_bytes().splitlines(True)[0] + tail.encode())
    assert locate_finding(out) == ("rounds.csv", 0, "reported")


def test_a_run_that_continues_during_its_audit_is_sound(tmp_path):
    out, scenario = tmp_path / "run", dcm.load("paper", {"ledger": "none", "rounds": 6})
    with dcm.deploy(scenario, out) as deployment:
        run_thread = threading.Thread(
            target=deployment.run, args=(lambda done, total: done != 3 or pause_run(),)
        )
        paused, resume = threading.Event(), threading.Event()

        def pause_run():
            paused.set()
            resume.wait()

        run_thread.start()
        paused.wait()
        audit = dcm.audit(out, progress=lambda done, total: (resume.set(), run_thread.join()))
    assert (audit.sound, audit.complete, audit.rounds) == (True, False, 3)


def interrupt_after(round_count):
    def raise_interrupt(completed, total):
        if completed == round_count:
            raise KeyboardInterrupt

    return raise_interrupt


def test_the_audit_names_a_partial_last_line(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        dcm.run(dcm.load("paper", {"ledger": "none"}), out := tmp_path / "run", progress=interrupt_after(3))
    assert not any("incomplete" in note for note in dcm.audit(out).notes)
    os.truncate(out / "rounds.csv", (out / "rounds.csv").stat().st_size - 4)
    assert "Line 4 of rounds.csv is incomplete: discard it." in dcm.audit(out).notes


def test_the_audit_of_an_interrupted_run_computes_no_unreported_trial(tmp_path, monkeypatch):
    scenario = dcm.load("resilient-diffusion", {"ledger": "none", "signed_rounds": 2})
    with pytest.raises(KeyboardInterrupt):
        dcm.run(scenario, tmp_path / "run", progress=interrupt_after(2))
    monkeypatch.setattr(
        DiffusionMetrics, "compute_final_rows", lambda *arguments: pytest.fail("it ran trials")
    )
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete, audit.rounds) == (True, False, 2)
