"""Terminating a run at a random moment, and checking what its run directory then contains."""

import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dcm
from fault_injection.invariants import InvariantViolation

TERMINATION_MODES = ("kill", "interrupt", "full disk")
ROUND_COUNT = 150

_PROGRAM = f"""
import signal, sys, dcm
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with SIGINT ignored
scenario = dcm.load("byzantine", {{"signature": "ed25519", "rounds": {ROUND_COUNT}, "attacks.1.start": 20}})
run = dcm.run  # completes the lazy imports before the first line of output
print(0, flush=True)
run(scenario, sys.argv[1], progress=lambda completed, total: print(completed, flush=True))
"""


def run_termination_trial(seed: int, mode: str) -> tuple[int, int]:
    """Return the numbers of reported and of audited rounds. Raises InvariantViolation."""
    rng = random.Random(seed)
    # After 0 rounds the run is deploying, and after ROUND_COUNT it is finishing its directory.
    trigger_round_count = rng.choices([0, rng.randint(1, ROUND_COUNT), ROUND_COUNT], [1, 8, 1])[0]
    signal_delay = rng.uniform(0, {0: 1.5, ROUND_COUNT: 0.3}.get(trigger_round_count, 0.02))
    max_file_size = int(2 ** rng.uniform(13, 19.5))

    def limit_file_size() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    with tempfile.TemporaryDirectory() as temporary_directory:
        run_directory = Path(temporary_directory, "run")
        with subprocess.Popen(
            [sys.executable, "-B", "-c", _PROGRAM, str(run_directory)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=limit_file_size if mode == "full disk" else None,
        ) as process:
            assert process.stdout
            reported_count = -1
            for line in process.stdout:
                reported_count = int(line)
                if reported_count == trigger_round_count and mode != "full disk":
                    time.sleep(signal_delay)
                    process.send_signal(signal.SIGKILL if mode == "kill" else signal.SIGINT)
        if not run_directory.exists():
            if reported_count != 0:
                raise InvariantViolation(
                    f"lost rounds: {reported_count} were reported, and there is no run directory"
                )
            return 0, 0
        audit = dcm.audit(run_directory)
    if not audit.sound:
        raise InvariantViolation(f"audit: {audit.finding}")
    if audit.rounds < reported_count:
        raise InvariantViolation(f"lost rounds: {reported_count} were reported, and {audit.rounds} audited")
    if audit.complete and not audit.rounds == audit.rounds_on_ledger == ROUND_COUNT:
        raise InvariantViolation(f"audit: it reports a run of {audit.rounds} rounds as complete")
    return reported_count, audit.rounds
