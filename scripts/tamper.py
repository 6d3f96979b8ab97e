"""Change, drop, repeat or reorder one part of a run directory at a time, and audit each copy.

A change is detected only if the finding names the changed file and, where the change lies in a round, that
round. Any other finding, an error or a passed audit is a miss.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from fault_injection.directory_mutations import create_run_directory, run_tampering_trial


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=1000)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary_directory, ProcessPoolExecutor() as pool:
        original_directory = Path(temporary_directory, "run")
        create_run_directory(original_directory)
        outcomes = list(pool.map(partial(run_tampering_trial, original_directory), range(options.changes)))
    misses = [f"seed {seed}: {outcome}" for seed, outcome in enumerate(outcomes) if not outcome.is_detected]
    rule_counts = Counter(
        outcome.finding.rule for outcome in outcomes if outcome.finding and outcome.is_detected
    )
    print(f"{len(outcomes)} changes, {len(misses)} missed", *misses, sep="\n")
    print("detected by rule:", dict(rule_counts.most_common()))
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
