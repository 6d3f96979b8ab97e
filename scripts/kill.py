"""Terminate runs by kill -9, Ctrl-C or a full disk.

Each run directory must pass the audit, and contain every round that the run had reported.
"""

import argparse
import sys

from fault_injection.invariants import InvariantViolation
from fault_injection.process_termination import TERMINATION_MODES, run_termination_trial


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--way", choices=TERMINATION_MODES, default="kill", help="the termination mode")
    options = parser.parse_args()

    failure_count = 0
    for seed in range(options.runs):
        try:
            reported_count, audited_count = run_termination_trial(seed, options.way)
            print(f"seed {seed}: {reported_count} rounds reported, {audited_count} audited")
        except InvariantViolation as violation:
            failure_count += 1
            print(f"seed {seed}: {violation}")
    print(f"{options.runs} runs, {failure_count} violations")
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
